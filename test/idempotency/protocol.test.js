import { classify, retry } from 'secondwind';
import { createIdempotency, memoryStore } from 'secondwind/idempotency';
import { virtualClock } from 'secondwind/testing';
import { describe, expect, test, vi } from 'vitest';
import { coded, never, rejection, runScript, times, track } from '../support/helpers.js';

const call = { key: 'k', scope: 'alice', payload: { amount: 5 } };

/** Each server shares the store, and can be cut off from it. */
function setUp() {
  const clock = virtualClock();
  const store = memoryStore({ clock });
  function server(options) {
    const link = { isUp: true, trips: 0, errors: [] };
    const through =
      (method) =>
      async (...args) => {
        link.trips++;
        if (!link.isUp) throw coded('ECONNREFUSED');
        return store[method](...args);
      };
    const onError = (error) => link.errors.push(error);
    return Object.assign(
      link,
      createIdempotency({
        store: { claim: through('claim'), replace: through('replace') },
        clock,
        onError,
        ...options,
      }),
    );
  }
  async function crash(work = never) {
    const dying = server();
    const running = track(dying.run(call, work));
    await clock.advance(0);
    dying.isUp = false;
    await clock.advance(30_000);
    return { dying, running };
  }
  return { clock, store, server, crash };
}

describe('a finished call', () => {
  test('takes two round trips, and its replay one', async () => {
    const own = setUp().server();
    expect([await own.run(call, () => 1), own.trips, await own.run(call, () => 2), own.trips]).toEqual([1, 2, 1, 3]);
  });

  test.each([
    [undefined],
    [null],
    ['\0\ud800'],
    [
      {
        at: new Date(5),
        cents: 2n ** 70n,
        bytes: Buffer.from('ab'),
        raw: new Uint8Array([1]),
        list: [Number.NaN, undefined, -Infinity],
      },
    ],
    [new Map([['a', new Set([1])]])],
    [{ $type: 'Date', value: '5' }],
    [JSON.parse('{"__proto__":{"a":1},"constructor":1}')],
  ])('replays %o', async (value) => {
    const { run } = setUp().server();
    expect(await run(call, () => value)).toBe(value);
    expect(await run(call, () => 'again')).toEqual(value);
  });

  test('replays an error, without its other fields, as one of its own kind that may have applied', async () => {
    const { run } = setUp().server();
    const failure = coded('ECONNRESET', { config: { authorization: 'secret' } });
    expect(await rejection(run(call, () => Promise.reject(failure)))).toBe(failure);
    const replayed = await rejection(run(call, () => 1));
    expect({ ...replayed, message: replayed.message }).toEqual({
      name: 'Error',
      message: 'ECONNRESET',
      code: 'ECONNRESET',
      replayed: true,
    });
    expect(classify(replayed)).toEqual({ kind: 'transient', mayHaveApplied: true });
  });

  test.each([
    ['too large', 'x'.repeat(101)],
    ['not encodable', () => {}],
  ])('that is %s reaches its first caller, and never runs again', async (_, value) => {
    const { run } = setUp().server({ maxResultBytes: 100 });
    expect(await run(call, () => value)).toBe(value);
    expect((await rejection(run(call, () => 1))).code).toBe('result-not-stored');
  });

  test('is forgotten after 24 hours', async () => {
    const { clock, server } = setUp();
    await server().run(call, () => 1);
    await clock.advance(86_399_999);
    expect(await server().run(call, () => 2)).toBe(1);
    await clock.advance(1);
    expect([await server().run(call, () => 3), clock.pending]).toEqual([3, 0]);
  });

  test('that released its key runs again, under the same derived key', async () => {
    const { run } = setUp().server();
    const first = await rejection(run(call, ({ key, release }) => Promise.reject(release() ?? key)));
    expect(await run(call, ({ key }) => key)).toBe(first);
    expect(await run({ ...call, scope: 'bob' }, ({ key }) => key)).not.toBe(first);
  });
});

describe('identity', () => {
  test('scopes and keys cannot run into each other', async () => {
    const { run } = setUp().server();
    const calls = [
      ['a', 'b/1:c'],
      ['a/1:b', 'c'],
      [['a', 'b'], 'c'],
      ['ab', 'c'],
      ['1:a1:b', 'c'],
    ];
    expect(await Promise.all(calls.map(([scope, key], index) => run({ scope, key }, () => index)))).toEqual([
      0, 1, 2, 3, 4,
    ]);
  });

  test.each([
    [undefined],
    [null],
    [''],
    [' '],
    ['undefined'],
    [{ id: 1 }],
    [[]],
    [['tenant', undefined]],
    [Number.NaN],
    [false],
  ])('the scope %j is refused', async (scope) => {
    expect(
      (
        await rejection(
          setUp()
            .server()
            .run({ key: 'k', scope }, () => 1),
        )
      ).code,
    ).toBe('scope-empty');
  });

  test.each([[undefined], [''], ['undefined'], ['k'.repeat(256)], [{}]])('the key %j is refused', async (key) => {
    expect(
      (
        await rejection(
          setUp()
            .server()
            .run({ key, scope: 's' }, () => 1),
        )
      ).code,
    ).toBe('key-invalid');
  });

  test('the order of keys does not matter, and everything else does', async () => {
    const { run } = setUp().server();
    const wide = Object.fromEntries(times(30, (index) => [`k${index}`, index]));
    await run({ ...call, payload: { a: 1, b: { c: [1, 2], ...wide } } }, () => 1);
    const reordered = { b: { ...Object.fromEntries(Object.entries(wide).reverse()), c: [1, 2] }, a: 1, d: undefined };
    expect(await run({ ...call, payload: reordered }, () => 2)).toBe(1);
    const pairs = [
      [1, '1'],
      [
        [1, 2],
        [2, 1],
      ],
      [new Map([[1, 2]]), new Map([[1, 3]])],
      [Number.NaN, null],
      [new Date(1), new Date(2)],
      [1n, 1],
    ];
    for (const [index, [first, second]] of pairs.entries()) {
      await run({ key: `${index}`, scope: 's', payload: first }, () => 1);
      expect((await rejection(run({ key: `${index}`, scope: 's', payload: second }, () => 2))).code).toBe(
        'payload-mismatch',
      );
    }
  });

  test('a payload that cannot be compared is refused', async () => {
    const cyclic = {};
    cyclic.self = cyclic;
    for (const payload of [cyclic, new FormData(), new Blob([]), () => {}]) {
      await expect(
        setUp()
          .server()
          .run({ ...call, payload }, () => 1),
      ).rejects.toThrow(TypeError);
    }
  });
});

describe('a running call', () => {
  test('keeps its lease for as long as it takes, and duplicates are told to come back', async () => {
    const { clock, server } = setUp();
    const running = server().run(call, () => clock.sleep(600_000).then(() => 'slow'));
    await clock.advance(599_000);
    expect(await rejection(server().run(call, () => 2))).toMatchObject({
      code: 'in-progress',
      status: 409,
      retryAfterMs: 1000,
    });
    expect((await rejection(server().run({ ...call, payload: 1 }, () => 2))).code).toBe('payload-mismatch');
    expect(await clock.run(retry(() => server().run(call, () => 2), { clock }))).toBe(await clock.run(running));
  });

  test('is waited for up to waitMs', async () => {
    const { clock, server } = setUp();
    server().run(call, () => clock.sleep(1000).then(() => 'slow'));
    expect((await clock.run(rejection(server({ waitMs: 500 }).run(call, () => 2)))).code).toBe('in-progress');
    expect(clock.now()).toBe(500);
    expect(await clock.run(server({ waitMs: 5000 }).run(call, () => 2))).toBe('slow');
  });

  test('does not keep the process alive by its lease', async () => {
    const source = `import { createIdempotency, memoryStore } from 'secondwind/idempotency';
      createIdempotency({ store: memoryStore() }).run({ key: 'k', scope: 's' }, () => new Promise(() => console.log('running')));`;
    expect((await runScript(source)).stdout).toBe('running\n');
  });
});

describe('after a crash', () => {
  test('the outcome stays unknown, until recover settles it with a result', async () => {
    const { server, crash } = setUp();
    let derivedKey;
    await crash(({ key }) => {
      derivedKey = key;
      return never();
    });
    const work = vi.fn();
    for (const recover of [undefined, () => undefined, () => Promise.reject(new Error()), () => ({ found: true })]) {
      expect((await rejection(server({ recover }).run(call, work))).code).toBe('outcome-unknown');
    }
    const recover = vi.fn(() => ({ applied: true, value: 'receipt' }));
    expect((await rejection(server({ recover }).run({ ...call, payload: 1 }, work))).code).toBe('payload-mismatch');
    expect([await server({ recover }).run(call, work), await server().run(call, work)]).toEqual(['receipt', 'receipt']);
    expect([recover.mock.calls, work.mock.calls]).toEqual([[[{ key: derivedKey, call }]], []]);
  });

  test.each([[{ recover: () => ({ applied: false }) }], [{ onCrash: 'rerun' }]])(
    '%o lets one of many retries run',
    async (options) => {
      const { clock, server, crash } = setUp();
      await crash();
      const work = vi.fn(() => clock.sleep(10).then(() => 'again'));
      expect(
        await clock.run(Promise.all(times(10, () => server({ waitMs: 1000, ...options }).run(call, work)))),
      ).toEqual(times(10, () => 'again'));
      expect(work).toHaveBeenCalledOnce();
    },
  );

  test('an owner whose lease has lapsed cannot overwrite its successor', async () => {
    const { clock, server, crash } = setUp();
    const { dying, running } = await crash(() => clock.sleep(40_000).then(() => 'stale'));
    const successor = server({ onCrash: 'rerun' }).run(call, () => clock.sleep(20_000).then(() => 'fresh'));
    dying.isUp = true;
    await clock.run(successor);
    expect([running.value, await server().run(call, never)]).toEqual(['stale', 'fresh']);
    expect(dying.errors.at(-1).message).toMatch('outlived its lease');
  });

  test('an owner that was only cut off still settles the outcome', async () => {
    const { clock, server, crash } = setUp();
    const { dying, running } = await crash(() => clock.sleep(5000).then(() => 'done'));
    expect(running.value).toBe('done');
    dying.isUp = true;
    await clock.advance(10_000);
    expect([await server().run(call, never), clock.pending]).toEqual(['done', 0]);
  });
});

describe('the store', () => {
  test('being down or silent stops the handler, promptly and retryably', async () => {
    const { clock, server } = setUp();
    const work = vi.fn();
    for (const own of [Object.assign(server(), { isUp: false }), server({ store: { claim: never } })]) {
      const error = await clock.run(rejection(own.run(call, work)));
      expect([error.code, classify(error).kind, own.errors]).toEqual(['store-unavailable', 'transient', [error]]);
    }
    expect([clock.now(), work.mock.calls]).toEqual([2000, []]);
  });

  test('may lose the answer to a claim, or send the claim twice', async () => {
    const { clock, store, server } = setUp();
    const losing = server({
      store: { ...store, claim: async (...args) => store.claim(...args) ?? Promise.reject(coded('ECONNRESET')) },
    });
    await rejection(losing.run(call, never));
    await clock.advance(0);
    expect(
      await server({ store: { ...store, claim: (...args) => store.claim(...args) ?? store.claim(...args) } }).run(
        call,
        () => 1,
      ),
    ).toBe(1);
  });

  test('may hold a record of a later version, which is not run again', async () => {
    const { store, server } = setUp();
    await server({
      store: { ...store, replace: (id, owner, record) => store.replace(id, owner, { ...record, version: 2 }) },
    }).run(call, () => 1);
    await expect(server().run(call, never)).rejects.toThrow('version 2');
  });

  test('is required, and must have transactions for transact', async () => {
    expect(() => createIdempotency({})).toThrow('store must be');
    await expect(setUp().server().transact(call, never)).rejects.toThrow('postgresStore');
  });
});

describe('in a transaction', () => {
  /** Its transactions hide a key from the others, and keep their writes only if they commit. */
  function transactional({ isBroken } = {}) {
    const store = memoryStore();
    const open = new Set();
    async function transaction(work) {
      let own;
      let last;
      async function claim(id, lease) {
        if (open.has(id)) return 'locked';
        const found = store.claim(id, lease);
        if (found) return found;
        own = { id, ...lease };
        open.add(id);
      }
      async function replace(_id, _owner, record) {
        last = record;
        return !isBroken;
      }
      try {
        return await work({ claim, replace }, 'tx');
      } catch (error) {
        last = undefined;
        throw error;
      } finally {
        if (own) store.replace(own.id, own.owner, last);
        open.delete(own?.id);
      }
    }
    return createIdempotency({ store: { ...store, transaction }, onError() {} });
  }

  test('a result is kept, and a throw or a release leaves the key free', async () => {
    const { transact } = transactional();
    await expect(transact(call, () => Promise.reject(new Error('declined')))).rejects.toThrow('declined');
    expect(await transact(call, ({ release }) => release() ?? 'released')).toBe('released');
    expect([await transact(call, ({ tx }) => tx), await transact(call, () => 'again')]).toEqual(['tx', 'tx']);
  });

  test('a duplicate of one that is open is told to come back', async () => {
    const { transact } = transactional();
    transact(call, never);
    expect((await rejection(transact(call, () => 'again'))).code).toMatch(/in.progress/i);
  });

  test('one that its handler has ended is not reported as done', async () => {
    await expect(transactional({ isBroken: true }).transact(call, () => 1)).rejects.toThrow(
      'ended its own transaction',
    );
  });
});

describe('at the edges of the protocol', () => {
  test('a claim that lands after its time limit is taken back', async () => {
    const { clock, store, server } = setUp();
    const claim = (...args) => clock.sleep(5000).then(() => store.claim(...args));
    const slow = createIdempotency({ store: { ...store, claim }, clock, onError() {} });
    await clock.run(rejection(slow.run(call, () => 'slow')));
    await clock.advance(4000);
    expect(await server().run(call, () => 'next')).toBe('next');
  });

  test('a waiting duplicate asks soon, then less often, and not past its time', async () => {
    const { clock, server } = setUp();
    server().run(call, never);
    const waiting = server({ waitMs: 600 });
    await clock.run(rejection(waiting.run(call, never)));
    // At 0, 10, 30, 70, 150, 310, 510 and 600 ms.
    expect([waiting.trips, clock.now()]).toEqual([8, 600]);
  });

  test('a lease is renewed again and again, and so is one that was taken over', async () => {
    const { clock, server, crash } = setUp();
    await crash();
    server({ onCrash: 'rerun' }).run(call, never);
    for (const ms of [1, 45_000, 45_000]) {
      await clock.advance(ms);
      expect((await rejection(server({ onCrash: 'rerun' }).run(call, () => 'again'))).code).toMatch(/in.progress/i);
    }
  });

  test('recover may not know, and a malformed answer is reported', async () => {
    const { server, crash } = setUp();
    await crash();
    const [unsure, malformed] = [server({ recover() {} }), server({ recover: () => ({ applied: 'yes' }) })];
    for (const own of [unsure, malformed])
      expect((await rejection(own.run(call, () => 1))).code).toMatch(/outcome.unknown/i);
    expect([unsure.errors, malformed.errors[0].message]).toEqual([[], expect.stringContaining('recover must answer')]);
  });
});
