import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { buffer } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { PGlite } from '@electric-sql/pglite';
import { createFetch } from 'secondwind';
import { memoryStore } from 'secondwind/idempotency';
import { postgresStore } from 'secondwind/postgres';
import { virtualClock } from 'secondwind/testing';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { FRAMEWORKS } from '../support/frameworks.js';
import { never, times } from '../support/helpers.js';
import { latch, send, start } from '../support/raw-client.js';
import { listen } from '../support/server.js';

const binary = randomBytes(300_000);
const unique = () => ({ status: 201, body: Buffer.from(crypto.randomUUID()) });

async function* chunksOf(bytes, between) {
  for (let at = 0; at < bytes.length; at += 100_000) {
    yield bytes.subarray(at, at + 100_000);
    await between?.();
  }
}

let db;
beforeAll(async () => {
  db = await PGlite.create();
  await db.query('CREATE TABLE effects (name text UNIQUE DEFERRABLE)');
  return () => db.close();
});

describe.each(Object.entries(FRAMEWORKS))('%s', (_, makeServer) => {
  async function setUp(reply = unique, options = {}) {
    const handler = vi.fn(async (request) => reply(request));
    const server = await listen(
      await makeServer(handler, options && { store: memoryStore(), onError() {}, ...options }),
    );
    return { ...server, handler, post: (request) => send(server.url, request) };
  }

  describe('replay', () => {
    test.each([
      [
        'JSON',
        () => ({
          status: 201,
          headers: { 'content-type': 'application/json', location: '/pay/1' },
          body: Buffer.from('{ "é": 1 }'),
        }),
      ],
      ['binary', () => ({ headers: { 'content-type': 'image/png' }, body: binary })],
      [
        'streamed',
        () => ({
          headers: { 'content-type': 'text/x' },
          body: chunksOf(binary, () => new Promise((done) => setTimeout(done, 5))),
        }),
      ],
      [
        'streamed with a length',
        () => ({ headers: { 'content-type': 'text/x', 'content-length': '300000' }, body: chunksOf(binary) }),
      ],
      [
        'compressed',
        () => ({ headers: { 'content-type': 'text/x', 'content-encoding': 'gzip' }, body: gzipSync('text') }),
      ],
      ['empty', () => ({ status: 204 })],
      ['a 4xx', () => ({ status: 402, headers: { 'content-type': 'text/x' }, body: Buffer.from('declined') })],
    ])('%s is byte-exact, and the first response is not altered', async (_, reply) => {
      const { post, handler } = await setUp(reply);
      const [plain, first, second] = [await (await setUp(reply, null)).post(), await post(), await post()];
      const shape = ({ status, body, headers }, ...ignored) => [
        status,
        body.toString('base64'),
        Object.entries(headers)
          .filter(([name]) => !['date', 'x-request-id', ...ignored].includes(name))
          .sort(),
      ];
      expect(shape(first)).toEqual(shape(plain));
      const framing = ['content-length', 'transfer-encoding', 'idempotent-replayed'];
      expect(shape(second, ...framing)).toEqual(shape(first, ...framing));
      expect([second.headers['idempotent-replayed'], handler.mock.calls.length]).toEqual(['true', 1]);
      expect(Number(second.headers['x-request-id'])).toBeGreaterThan(Number(first.headers['x-request-id']));
    });

    test('a stream reaches its first caller as it is made', async () => {
      const next = latch();
      const { url } = await setUp(() => ({ body: chunksOf(binary, () => next.opened) }));
      const [res] = await once(start(url), 'response');
      await once(res, 'readable');
      next.open();
      expect((await buffer(res)).equals(binary)).toBe(true);
    });

    test("one user's key never replays another's response, and the store holds no credential", async () => {
      const store = memoryStore();
      const spied = { claim: vi.fn(store.claim), replace: vi.fn(store.replace) };
      const reply = () => ({ ...unique(), headers: { 'set-cookie': 'session=SECRET', 'x-auth-token': 'SECRET' } });
      const { post } = await setUp(reply, { store: spied });
      const as = (user) => post({ headers: { 'x-user': user, authorization: 'SECRET', cookie: 'SECRET' } });
      const [alice, bob, again] = [await as('SECRET-a'), await as('SECRET-b'), await as('SECRET-a')];
      expect([bob.text === alice.text, again.text === alice.text]).toEqual([false, true]);
      expect([alice.headers['set-cookie'], again.headers['set-cookie']]).toEqual([['session=SECRET'], undefined]);
      expect(spied.claim).toHaveBeenCalled();
      expect(spied.replace).toHaveBeenCalled();
      expect(JSON.stringify([spied.claim.mock.calls, spied.replace.mock.calls])).not.toContain('SECRET');
    });

    test.each([
      ['a 500', () => ({ status: 500 })],
      ['a 429', () => ({ status: 429 })],
      ['a throw', () => Promise.reject(new Error('bug'))],
    ])('%s is stored, and tells clients not to retry', async (_, reply) => {
      const { post, handler } = await setUp(reply);
      const [first, second] = [await post(), await post()];
      expect([second.status, first.headers['x-should-retry'], second.headers['x-should-retry']]).toEqual([
        first.status,
        'false',
        'false',
      ]);
      expect(handler).toHaveBeenCalledOnce();
    });

    test('release frees the key, and leaves the failure retryable', async () => {
      const { url, handler } = await setUp(({ context }) =>
        handler.mock.calls.length > 1 ? unique() : (context.release() ?? { status: 503 }),
      );
      const headers = { 'Idempotency-Key': 'k', 'x-user': 'alice' };
      expect((await createFetch({ baseDelayMs: 1 })(url, { method: 'POST', headers, body: 'pay' })).status).toBe(201);
    });

    test.each([
      ['whole', () => binary],
      ['streamed', () => chunksOf(binary, () => new Promise((done) => setTimeout(done, 5)))],
    ])('an oversized response, %s, reaches its first caller and is never run again', async (_, body) => {
      const { post, handler } = await setUp(() => ({ body: body() }), { maxResultBytes: 150_000 });
      expect((await post()).body.equals(binary)).toBe(true);
      expect(await post()).toMatchObject({
        status: 500,
        problem: 'result-not-stored',
        headers: { 'x-should-retry': 'false' },
      });
      expect(handler).toHaveBeenCalledOnce();
    });

    test.each([
      ['before the response', (wait) => wait().then(() => ({ body: binary }))],
      ['before its stream', (wait) => wait().then(() => ({ body: chunksOf(binary) }))],
      ['in the middle of its stream', (wait) => ({ body: chunksOf(binary, wait) })],
    ])('the result is stored if the client leaves %s', async (_, reply) => {
      const [started, left] = [latch(), latch()];
      const { url, post, handler, sockets } = await setUp(() => reply(() => started.open() ?? left.opened), {
        waitMs: 5000,
      });
      const req = start(url);
      await started.opened;
      req.destroy();
      await expect.poll(() => sockets.size).toBe(0);
      left.open();
      expect([(await post()).body.equals(binary), handler.mock.calls.length]).toEqual([true, 1]);
    });

    test('a stream that fails midway leaves the outcome unknown', async () => {
      const failing = () => new Promise((_, reject) => setTimeout(reject, 20, new Error('source failed')));
      const { post, handler } = await setUp(() => ({ body: chunksOf(binary, failing) }), { waitMs: 5000 });
      await post().catch(() => {});
      expect([(await post()).problem, handler.mock.calls.length]).toEqual(['outcome-unknown', 1]);
    });
  });

  describe('requests', () => {
    async function multipart(contents) {
      const form = new FormData();
      form.set('file', new Blob([contents]), 'a.bin');
      const encoded = new Response(form);
      return {
        headers: { 'content-type': encoded.headers.get('content-type') },
        body: Buffer.from(await encoded.arrayBuffer()),
      };
    }
    const form = (body) => ({ headers: { 'content-type': 'application/x-www-form-urlencoded' }, body });

    test('the same payload, however it is written, is replayed', async () => {
      const { post, handler } = await setUp();
      const pairs = [
        [{ key: 'a"b' }, { key: '"a\\"b"' }],
        [
          { body: '{"a":1,"b":{"c":2,"d":3}}' },
          { body: '{ "b": {"d":3,"c":2.0}, "a":1 }', headers: { 'content-type': 'Application/JSON; charset=UTF-8' } },
        ],
        [{ path: '/pay?a=1&b=x+y' }, { path: '/pay?b=x%20y&a=1' }],
        [form('a=1&b=2'), form('b=2&a=1')],
        [await multipart(binary), await multipart(binary)],
        [{ body: '' }, { body: '' }],
      ];
      for (const [key, [first, second]] of pairs.entries()) {
        const [one, two] = [await post({ key, ...first }), await post({ key, ...second })];
        expect([one.status, two.text], `pair ${key}`).toEqual([201, one.text]);
      }
      expect(handler).toHaveBeenCalledTimes(pairs.length);
    });

    test('another payload is refused, whether the first is finished or running', async () => {
      const { post, url, handler } = await setUp(() => (handler.mock.calls.length > 1 ? never() : unique()));
      await post({ key: 'finished' });
      start(url, { key: 'running' });
      await expect.poll(() => handler.mock.calls.length).toBe(2);
      for (const key of ['finished', 'running']) {
        for (const change of [
          { method: 'PATCH' },
          { path: '/refund' },
          { path: '/pay?x=1' },
          { body: '{"amount":6}' },
          await multipart('x'),
        ]) {
          expect(await post({ key, ...change })).toMatchObject({ status: 422, problem: 'payload-mismatch' });
        }
      }
      expect(await post({ key: 'running' })).toMatchObject({
        status: 409,
        problem: 'in-progress',
        headers: { 'retry-after': '1' },
      });
    });

    test('files that differ are another payload', async () => {
      const { post } = await setUp();
      expect([(await post(await multipart('a'))).status, (await post(await multipart('b'))).status]).toEqual([
        201, 422,
      ]);
    });

    test.each([[{}], [{ 'transfer-encoding': 'chunked' }]])(
      'the handler still gets the whole body (%j)',
      async (framing) => {
        const { post } = await setUp(({ body }) => ({ body: body ?? Buffer.alloc(0) }));
        for (const body of [binary, Buffer.alloc(0)]) {
          const echo = await post({ key: body.length, body, headers: { 'content-type': 'image/png', ...framing } });
          expect([echo.status, echo.body.equals(body)]).toEqual([200, true]);
        }
      },
    );

    test('50 duplicates at once run it once', async () => {
      const { post, handler } = await setUp(unique, { waitMs: 5000 });
      expect(new Set((await Promise.all(times(50, () => post()))).map(({ text }) => text)).size).toBe(1);
      expect(handler).toHaveBeenCalledOnce();
    });

    test('other methods, and requests without a key, pass through', async () => {
      const { post, handler } = await setUp();
      for (const request of [{ method: 'PUT' }, { method: 'GET' }, { key: null }])
        await Promise.all([post(request), post(request)]);
      expect(handler).toHaveBeenCalledTimes(6);
    });

    test.each([
      [{ key: null }, 400, 'key-missing'],
      [{ key: '' }, 400, 'key-invalid'],
      [{ key: '"open' }, 400, 'key-invalid'],
      [{ key: 'k'.repeat(256) }, 400, 'key-invalid'],
      [{ headers: { 'x-user': undefined } }, 400, 'scope-empty'],
      [{ body: JSON.stringify(['x'.repeat(2000)]) }, 413, 'body-too-large'],
    ])('%j is refused', async (request, status, problem) => {
      const { post, handler } = await setUp(unique, { required: true, maxBodyBytes: 1000 });
      expect([await post(request), handler.mock.calls]).toMatchObject([{ status, problem }, []]);
    });

    test('a scope that throws does not let the handler run', async () => {
      const { post, handler } = await setUp(unique, { scope: () => JSON.parse('{') });
      expect([(await post()).status, handler.mock.calls]).toEqual([500, []]);
    });

    test('an unreachable store gives a retryable 503', async () => {
      const { post, handler } = await setUp(unique, { store: { claim: never }, storeTimeoutMs: 20 });
      expect([await post(), handler.mock.calls]).toMatchObject([
        { status: 503, problem: 'store-unavailable', headers: { 'x-should-retry': 'true' } },
        [],
      ]);
    });
  });

  test('after a crash the outcome is unknown until recovered, and the old owner cannot overwrite that', async () => {
    const clock = virtualClock();
    const store = memoryStore({ clock });
    const resumed = latch();
    // Its own clock stands still, so it never renews its lease.
    const frozen = await setUp(() => resumed.opened.then(unique), { store, leaseMs: 600_000 });
    const first = frozen.post();
    await expect.poll(() => frozen.handler.mock.calls.length).toBe(1);
    await clock.advance(600_000);
    const recover = vi
      .fn()
      .mockReturnValueOnce(undefined)
      .mockReturnValue({ applied: true, value: Response.json({ id: 7 }, { status: 201 }) });
    const { post, handler } = await setUp(unique, { store, recover });
    expect(await post()).toMatchObject({
      status: 500,
      problem: 'outcome-unknown',
      headers: { 'x-should-retry': 'false' },
    });
    expect(await post()).toMatchObject({ status: 201, text: '{"id":7}' });
    resumed.open();
    await first;
    expect([(await post()).text, handler.mock.calls]).toEqual(['{"id":7}', []]);
  });

  describe('transact', () => {
    async function setUpTransact(then, options) {
      const name = crypto.randomUUID();
      const insert = ({ tx }) => tx.query('INSERT INTO effects VALUES ($1)', [name]);
      const reply = async ({ context }) =>
        (await insert(context)) && then({ tx: context.tx, insertAgain: () => insert(context) });
      const { post, handler } = await setUp(reply, { store: postgresStore(db), transact: true, ...options });
      const effects = async () => (await db.query('SELECT FROM effects WHERE name = $1', [name])).rows.length;
      return { post: (request) => post({ key: name, ...request }), handler, effects };
    }

    test('a 5xx or a throw rolls back and stores nothing', async () => {
      const replies = [() => ({ status: 503 }), () => Promise.reject(new Error('bug')), unique];
      const { post, effects } = await setUpTransact(() => replies.shift()());
      for (const status of [503, 500]) {
        const failed = await post();
        expect([failed.status, failed.headers['x-should-retry'], await effects()]).toEqual([status, undefined, 0]);
      }
      expect([(await post()).text, await effects()]).toEqual([(await post()).text, 1]);
    });

    test.each([[() => binary], [() => chunksOf(binary)]])(
      'a response is held until the commit, and replaced if that fails',
      async (body) => {
        const { post, effects } = await setUpTransact(async ({ tx, insertAgain }) => {
          await tx.query('SET CONSTRAINTS ALL DEFERRED').then(insertAgain);
          return { status: 201, headers: { location: '/made' }, body: body() };
        });
        const response = await post();
        expect([response.status, response.problem, response.headers.location, await effects()]).toEqual([
          500,
          'commit-rejected',
          undefined,
          0,
        ]);
      },
    );

    test('a 4xx made from a failed query stands', async () => {
      const { post, effects } = await setUpTransact(({ insertAgain }) =>
        insertAgain().catch(() => ({ status: 409, body: Buffer.from('taken') })),
      );
      expect([(await post()).text, await effects()]).toEqual(['taken', 0]);
    });

    test('a throw rolls back even if it becomes a 4xx', async () => {
      const { post, effects } = await setUpTransact(() =>
        Promise.reject(Object.assign(new Error('declined'), { statusCode: 402 })),
      );
      expect([(await post()).status >= 402, await effects()]).toEqual([true, 0]);
    });

    test('a handler cannot commit by itself', async () => {
      const { post, effects } = await setUpTransact(({ tx }) => tx.query(' commit').then(unique));
      expect([(await post()).status, await effects()]).toEqual([500, 0]);
    });

    test('a request without a key gets a transaction too', async () => {
      const { post, effects } = await setUpTransact(unique);
      expect([(await post({ key: null })).status, await effects()]).toEqual([201, 1]);
    });

    test('an oversized response is committed and delivered', async () => {
      const { post, effects } = await setUpTransact(() => ({ body: chunksOf(binary) }), { maxResultBytes: 100_000 });
      expect([(await post()).body.equals(binary), (await post()).problem, await effects()]).toEqual([
        true,
        'result-not-stored',
        1,
      ]);
    });
  });
});
