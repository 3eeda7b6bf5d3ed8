import { classify, PermanentError } from 'secondwind';
import { createIdempotency, memoryStore } from 'secondwind/idempotency';
import { virtualClock } from 'secondwind/testing';
import { describe, expect, test, vi } from 'vitest';
import { coded, never, rejection, track, withStatus } from '../support/helpers.js';

const call = { key: 'k', scope: 'alice' };
const LEASE_MS = 30_000;
const failWith = (error) => () => Promise.reject(error);
const timedOut = failWith(coded('ETIMEDOUT'));

/** Its servers see a store that has only `claim` and `replace`, and that can be taken down. */
function setUp() {
  const clock = virtualClock();
  const store = memoryStore({ clock });
  const link = { isUp: true, calls: 0 };
  const through =
    (method) =>
    async (...args) => {
      link.calls++;
      if (!link.isUp) throw coded('ECONNRESET');
      return store[method](...args);
    };
  const twoMethods = { claim: through('claim'), replace: through('replace') };
  const server = (options) => createIdempotency({ store: twoMethods, clock, onError() {}, ...options });
  return { clock, store, link, server, operator: server({ store }) };
}

describe('a failure outside a transaction', () => {
  test.each([
    ['transient', coded('ECONNREFUSED')],
    ['transient', withStatus(429)],
    ['unknown', new Error('who knows')],
    ['unknown', 'a string'],
  ])('that is %s is replayed as such, and runs again only under rerun', async (kind, error) => {
    const { clock, server } = setUp();
    await rejection(server().run(call, failWith(error)));
    await clock.advance(10 * LEASE_MS);
    const replayed = await rejection(server().run(call, () => 'blindly'));
    expect([replayed.replayed, classify(replayed)]).toEqual([true, { kind, mayHaveApplied: true }]);
    expect(await server({ onCrash: 'rerun' }).run(call, () => 'again')).toBe('again');
    expect(await server().run(call, never)).toBe('again');
  });

  test.each([[new PermanentError('declined')], [withStatus(402)]])('that is permanent stays final', async (error) => {
    const { server, operator } = setUp();
    const { run } = server({ onCrash: 'rerun' });
    await rejection(run(call, failWith(error)));
    expect(classify(await rejection(run(call, () => 'again'))).kind).toBe('permanent');
    expect(await operator.unsettled()).toEqual([]);
  });

  test('is believed not to have applied only after a lease, and to have applied at once', async () => {
    const { clock, server } = setUp();
    const { run } = server({ recover: ({ call: { key } }) => ({ applied: key === 'landed', value: 'found' }) });
    const landed = { ...call, key: 'landed' };
    await Promise.all([call, landed].map((own) => rejection(run(own, timedOut))));
    expect(await run(landed, never)).toBe('found');
    await clock.advance(LEASE_MS - 1);
    expect((await rejection(run(call, () => 'early'))).status).toBe(409);
    await clock.advance(1);
    expect(await run(call, () => 'again')).toBe('again');
  });

  test('is not run on an answer that recover began to look for too early', async () => {
    const { clock, server } = setUp();
    const { run } = server({ recover: () => clock.sleep(2 * LEASE_MS).then(() => ({ applied: false })) });
    await rejection(run(call, timedOut));
    expect((await clock.run(rejection(run(call, () => 'early')))).status).toBe(409);
  });

  test('in a step that was busy does not wedge the whole', async () => {
    const { clock, server } = setUp();
    const { run } = server({ onCrash: 'rerun' });
    const step = (work) => run({ ...call, scope: 'step' }, work);
    step(() => clock.sleep(1000).then(() => 'charged'));
    const whole = () => run(call, () => step(never));
    expect((await rejection(whole())).code).toBe('in-progress');
    await clock.advance(1000);
    expect(await whole()).toBe('charged');
  });
});

describe('an operator', () => {
  async function withFailedKey() {
    const world = setUp();
    await rejection(world.server().run(call, timedOut));
    return { ...world, key: (await world.operator.unsettled())[0].key };
  }

  test('sees failed and crashed keys with their ages, and no running or finished one', async () => {
    const { clock, link, server, operator } = setUp();
    const keys = [];
    const run = (key, work) => server().run({ ...call, key }, (context) => keys.push(context.key) && work());
    await rejection(run('failed', timedOut));
    run('crashed', never);
    await run('finished', () => 1);
    operator.run({ ...call, key: 'running' }, never);
    link.isUp = false;
    await clock.advance(LEASE_MS + 5);
    expect(await operator.unsettled()).toEqual([
      { key: keys[0], ageMs: LEASE_MS + 5 },
      { key: keys[1], ageMs: 5 },
    ]);
    expect(await operator.unsettled({ limit: 1 })).toHaveLength(1);
    await expect(server().unsettled()).rejects.toThrow('no unsettled() method');
  });

  test.each([
    [{ applied: true, value: 'found' }, 'found'],
    [{ applied: false }, 'again'],
  ])('settles one with %o, at once and only once', async (answer, expected) => {
    const { server, operator, key } = await withFailedKey();
    expect(await server().settle(key, undefined)).toBe(false);
    expect(await server().settle(` ${key.toUpperCase()}\n`, answer)).toBe(true);
    expect([await operator.unsettled(), await server().run(call, () => 'again')]).toEqual([[], expected]);
    expect(await server().settle(key, { applied: false })).toBe(false);
    expect(await server().run(call, never)).toBe(expected);
  });

  test('cannot free a key that is running, and is told of a bad key or answer', async () => {
    const { server, operator, key } = await withFailedKey();
    await expect(operator.settle('k', { applied: false })).rejects.toThrow('derived key');
    await expect(operator.settle(key, { found: true })).rejects.toThrow('{ applied: false }');
    await expect(operator.settle(key, { applied: true, value: new Response() })).rejects.toThrow('cannot be encoded');
    const work = vi.fn(never);
    server({ onCrash: 'rerun' }).run(call, work);
    await vi.waitFor(() => expect(work).toHaveBeenCalled());
    expect(await operator.settle(key, { applied: false })).toBe(false);
    expect(await operator.settle('0'.repeat(64), { applied: false })).toBe(false);
  });

  test('hears what happens, and a listener that throws changes nothing', async () => {
    const { link, server } = setUp();
    const events = [];
    const { run } = server({ onEvent: (event) => events.push(event) && JSON.parse('{') });
    const key = await run(call, (context) => context.key);
    await run(call, never);
    await rejection(run({ ...call, payload: 1 }, never));
    await rejection(run({ ...call, key: 'other' }, timedOut));
    link.isUp = false;
    await rejection(run(call, never));
    expect(events).toMatchObject([
      { type: 'ran', key },
      { type: 'replayed', key },
      { type: 'refused', key, code: 'payload-mismatch' },
      { type: 'ran' },
      { type: 'unsettled' },
      { type: 'store-failed', error: { cause: { code: 'ECONNRESET' } } },
      { type: 'refused', code: 'store-unavailable' },
    ]);
  });
});

describe('drain', () => {
  test('waits for a handler, and then for its record', async () => {
    const { clock, link, server } = setUp();
    const { run, drain } = server();
    await drain();
    run(call, () => clock.sleep(1000).then(() => 'paid'));
    const draining = track(drain());
    await clock.advance(500);
    link.isUp = false;
    await clock.advance(5000);
    expect(draining.settled).toBe(false);
    link.isUp = true;
    await clock.advance(100);
    expect([draining.settled, await server().run(call, never)]).toEqual([true, 'paid']);
  });

  test('gives up on a store that stays down for ten leases', async () => {
    const { clock, link, server } = setUp();
    const { run, drain } = server();
    await run(call, () => Object.assign(link, { isUp: false }).isUp);
    await clock.run(drain());
    expect([clock.now(), clock.pending]).toEqual([10 * LEASE_MS, 0]);
  });
});

describe('a claim that was not confirmed', () => {
  test.each([
    ['whose answer never comes', (land) => land() ?? never()],
    ['that lands long after its connection broke', (land, clock) => clock.setTimer(land, 45_000) && timedOut()],
  ])('%s is taken back before it looks like a crash, and holds up no shutdown', async (_, claim) => {
    const { clock, store, server, operator } = setUp();
    const unlucky = server({ store: { ...store, claim: (...args) => claim(() => store.claim(...args), clock) } });
    await clock.run(rejection(unlucky.run(call, never)));
    await clock.run(unlucky.drain());
    expect(clock.now()).toBeLessThan(3000);
    for (let second = 0; second < 100; second++) {
      await clock.advance(1000);
      expect(await operator.unsettled()).toEqual([]);
    }
    expect(await server().run(call, () => 'ran')).toBe('ran');
  });

  test('does not flood a store that is down', async () => {
    const { clock, link, server } = setUp();
    const { run } = server();
    link.isUp = false;
    await Promise.all(Array.from({ length: 1000 }, (_, key) => rejection(run({ ...call, key: `${key}` }, never))));
    link.calls = 0;
    await clock.advance(10_000);
    expect(link.calls).toBeGreaterThan(0);
    expect(link.calls).toBeLessThanOrEqual(100);
  });
});

test('keys and scopes that hash alike are refused', async () => {
  const { run } = setUp().server();
  expect((await rejection(run({ ...call, key: 'a\ud800' }, never))).code).toBe('key-invalid');
  expect((await rejection(run({ ...call, scope: 'a\udc00' }, never))).code).toBe('scope-empty');
  expect(await run({ key: '😀', scope: '😀' }, () => 'whole')).toBe('whole');
});
