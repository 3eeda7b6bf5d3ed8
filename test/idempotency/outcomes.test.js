// What becomes of a key on every framework, when its handler fails or its client leaves.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { PGlite } from '@electric-sql/pglite';
import { createAdaptorServer } from '@hono/node-server';
import { RESPONSE_ALREADY_SENT } from '@hono/node-server/utils/response';
import express from 'express';
import { Hono } from 'hono';
import { createFetch } from 'secondwind';
import { idempotent } from 'secondwind/express';
import * as onHono from 'secondwind/hono';
import { createIdempotency, memoryStore } from 'secondwind/idempotency';
import { postgresStore } from 'secondwind/postgres';
import { virtualClock } from 'secondwind/testing';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { FRAMEWORKS } from '../support/frameworks.js';
import { never, track } from '../support/helpers.js';
import { latch, send, start } from '../support/raw-client.js';
import { listen } from '../support/server.js';

const LEASE_MS = 30_000;
const paid = () => ({ status: 201, body: Buffer.from('paid') });
const inTurn =
  (...replies) =>
  (request) =>
    (replies.shift() ?? paid)(request);

let db;
beforeAll(async () => {
  db = await PGlite.create();
  await db.query('CREATE TABLE effects (name text)');
  return () => db.close();
});

describe.each(Object.entries(FRAMEWORKS))('%s', (_, makeServer) => {
  async function setUp(reply, options) {
    const handler = vi.fn(async (request) => reply(request));
    const made = await makeServer(handler, { store: memoryStore(), onError() {}, ...options });
    const server = await listen(made);
    /** Sends a request, and disconnects once its handler has started. */
    async function sendAndLeave(request) {
      const req = start(server.url, request);
      await expect.poll(() => handler.mock.calls.length, { interval: 5 }).toBe(1);
      req.destroy();
      await expect.poll(() => server.sockets.size, { interval: 5 }).toBe(0);
    }
    return { ...server, ...made.controls, handler, sendAndLeave, post: (request) => send(server.url, request) };
  }

  test.each([
    ['a 503', () => ({ status: 503 })],
    ['a 429', () => ({ status: 429 })],
    ['a 408', () => ({ status: 408 })],
    ['a throw', () => Promise.reject(new Error('database down'))],
  ])("under rerun, the client's retry of %s runs", async (_, failure) => {
    const { url, handler } = await setUp(inTurn(failure), { onCrash: 'rerun' });
    const init = { method: 'POST', headers: { 'idempotency-key': 'k', 'x-user': 'alice' } };
    const response = await createFetch({ baseDelayMs: 1 })(url, init);
    expect([await response.text(), handler.mock.calls.length]).toEqual(['paid', 2]);
  });

  test('under rerun, a 409 is final unless it asks for a retry or comes from a busy step', async () => {
    const { run } = createIdempotency({ store: memoryStore() });
    const step = () => run({ key: 'k', scope: 'step' }, never);
    step();
    const conflicts = [
      [() => ({ status: 409 }), 409],
      [() => ({ status: 409, headers: { 'retry-after': '1' } }), 201],
      [() => step().catch(({ status }) => ({ status })), 201],
    ];
    for (const [conflict, retried] of conflicts) {
      const { post } = await setUp(inTurn(conflict), { onCrash: 'rerun' });
      expect([(await post()).status, (await post()).status]).toEqual([409, retried]);
    }
  });

  test('after a failure, recover is believed only once a lease has passed', async () => {
    const clock = virtualClock();
    const recover = vi.fn().mockReturnValueOnce(undefined).mockReturnValue({ applied: false });
    const { post } = await setUp(
      inTurn(() => ({ status: 504 })),
      { store: memoryStore({ clock }), recover },
    );
    const answers = [await post(), await post(), await post()];
    await clock.advance(LEASE_MS);
    expect([...answers, await post()].map(({ status, headers }) => [status, headers['x-should-retry']])).toEqual([
      [504, undefined],
      [504, undefined],
      [409, 'true'],
      [201, undefined],
    ]);
  });

  test('an operator lists a failed key, and settles it with a response', async () => {
    const store = memoryStore();
    const { post, unsettled, settle, handler } = await setUp(() => ({ status: 500 }), { store });
    await post();
    const [{ key }] = await unsettled();
    expect(key).toBe(handler.mock.calls[0][0].context.key);
    const plain = { applied: true, value: { id: 7 } };
    await expect(settle(key, plain)).rejects.toThrow('must be a Response');
    await expect(createIdempotency({ store }).settle(key, plain)).rejects.toThrow('settle() of the middleware');
    expect(await settle(key, { applied: true, value: Response.json({ id: 7 }) })).toBe(true);
    expect([(await post()).text, await unsettled()]).toEqual(['{"id":7}', []]);
  });

  test('drain waits for a handler whose client has left', async () => {
    const finish = latch();
    const { post, drain, sendAndLeave } = await setUp(() => finish.opened.then(paid));
    await sendAndLeave();
    const draining = drain();
    const state = track(draining);
    expect([(await post()).status, state.settled]).toEqual([409, false]);
    finish.open();
    await draining;
    expect((await post()).text).toBe('paid');
  });

  test('a handler that never answers a client that has left gives up its lease after ten', async () => {
    const clock = virtualClock();
    const { post, drain, sendAndLeave } = await setUp(never, { store: memoryStore({ clock }), clock });
    await sendAndLeave();
    const draining = track(drain());
    await clock.advance(9 * LEASE_MS);
    expect([(await post()).problem, draining.settled]).toEqual(['in-progress', false]);
    await clock.advance(2 * LEASE_MS);
    expect([(await post()).problem, draining.settled]).toEqual(['outcome-unknown', true]);
  });

  test('a key on two lines, or in another encoding, never runs again', async () => {
    const { post, handler } = await setUp(paid);
    await post({ key: 'k' });
    const utf8 = Buffer.from('é').toString('latin1');
    const ambiguous = [['k', 'k'], ['"k"', '"k"'], ['k', '"k"'], ['k', 'other'], ['k', ''], 'k,k', 'é', utf8, 'k\xa0x'];
    for (const key of ambiguous) expect((await post({ key })).problem, `${key}`).toBe('key-invalid');
    expect(handler).toHaveBeenCalledOnce();
    for (const key of ['a,b', '"a,b"', '"k, k"']) expect((await post({ key })).status).toBe(201);
    expect(handler).toHaveBeenCalledTimes(3);
  });

  describe('under transact', () => {
    async function setUpTransact(then, options) {
      const key = crypto.randomUUID();
      const reply = ({ context }) =>
        context.tx.query('INSERT INTO effects VALUES ($1)', [key]).then(() => then(context));
      const server = await setUp(reply, { store: postgresStore(db), transact: true, ...options });
      const effects = async () => (await db.query('SELECT FROM effects WHERE name = $1', [key])).rows.length;
      /** The first status, whether a retry is a replay, and the effects after the first request. */
      async function outcome() {
        const { status } = await server.post({ key });
        const count = await effects();
        return [status, 'idempotent-replayed' in (await server.post({ key })).headers, count];
      }
      return { ...server, key, effects, outcome };
    }
    const failedQuery = ({ tx }) => tx.query('SELECT 1/0').catch(() => {});

    test.each([
      ['a 4xx rolls back, and is stored', () => ({ status: 422 }), [422, true, 0]],
      ['so does one after a failed query', (own) => failedQuery(own).then(() => ({ status: 422 })), [422, true, 0]],
      ['commit() keeps the writes of a 4xx', ({ commit }) => commit() ?? { status: 402 }, [402, true, 1]],
      ['but not of a 429', ({ commit }) => commit() ?? { status: 429 }, [429, false, 0]],
      ['or of a 5xx', ({ commit }) => commit() ?? { status: 500 }, [500, false, 0]],
      ['or of a throw', ({ commit }) => commit() ?? JSON.parse('{'), [500, false, 0]],
      ['a success after a failed query is not acknowledged', (own) => failedQuery(own).then(paid), [500, false, 0]],
      ['nor is one after a hidden rollback', ({ tx }) => tx.rollback().then(paid), [503, false, 0]],
      [
        'a commit behind a comment is refused',
        ({ tx }) => tx.query('/* app */ -- x\n COMMIT').then(paid),
        [500, false, 0],
      ],
      ['so is one in a script', ({ tx }) => tx.exec("SELECT ';'; COMMIT").then(paid), [500, false, 0]],
      ['but not one in a string', ({ tx }) => tx.exec("SELECT E'\\'; commit', $x$; END$x$").then(paid), [201, true, 1]],
      [
        'a savepoint of its own hides nothing',
        ({ tx }) => tx.query('SAVEPOINT secondwind').then(() => ({ status: 402 })),
        [402, true, 0],
      ],
    ])('%s', async (_, then, expected) => {
      expect(await (await setUpTransact(then)).outcome()).toEqual(expected);
    });

    test('a query that nobody awaits cannot undo an acknowledged payment', async () => {
      const audit = async (tx) => {
        for (let count = 0; count < 3; count++) await tx.query('SELECT 1');
        await tx.query('SELECT 1/0');
      };
      const { outcome } = await setUpTransact(({ tx }) => audit(tx).catch(() => {}) && paid());
      expect(await outcome()).toBeOneOf([
        [201, true, 1],
        [500, false, 0],
      ]);
    });

    test('a handler is cut off one lease after its client has left, and never before', async () => {
      const clock = virtualClock();
      const written = latch();
      const { url, key, sockets, drain, effects } = await setUpTransact(() => written.open() ?? never(), { clock });
      const req = start(url, { key });
      await written.opened;
      const draining = drain();
      const state = track(draining);
      await clock.advance(100 * LEASE_MS);
      req.destroy();
      await expect.poll(() => sockets.size, { interval: 5 }).toBe(0);
      await clock.advance(LEASE_MS - 1);
      expect(state.settled).toBe(false);
      await clock.advance(1);
      await draining;
      expect(await effects()).toBe(0);
    });
  });
});

describe('on Express, before the parser, a handler never runs without its body', () => {
  const REQUEST =
    'POST /pay HTTP/1.1\r\nHost: x\r\nX-User: alice\r\nIdempotency-Key: k\r\nContent-Type: application/json\r\nContent-Length: 12\r\n\r\n{"amount":5}';

  test.each([
    ['half closes', 'end', 'the claim'],
    ['resets', 'resetAndDestroy', 'the claim'],
    ['half closes', 'end', 'a slow middleware'],
    ['resets', 'resetAndDestroy', 'a slow middleware'],
  ])('if its client %s (%s) during %s', async (_, leave, phase) => {
    const [paused, left] = [latch(), latch()];
    const pauseIn = (own) => own === phase && (paused.open() ?? left.opened);
    const store = memoryStore();
    const claim = async (...args) => (await pauseIn('the claim')) || store.claim(...args);
    const middleware = idempotent({ store: { ...store, claim }, scope: 'single-tenant' });
    const bodies = [];
    const app = express()
      .use(middleware, async (_req, _res, next) => next(await pauseIn('a slow middleware')))
      .use(express.json(), (req, res) => res.json(bodies.push(req.body)));
    const { url, port, sockets } = await listen(createServer(app));

    const socket = connect(port, '127.0.0.1').on('error', () => {});
    await once(socket, 'connect');
    socket.write(REQUEST);
    await paused.opened;
    const [serverSide] = sockets;
    serverSide.once(leave === 'end' ? 'end' : 'close', () => left.open(false));
    socket[leave]();
    await middleware.drain();
    expect([(await send(url)).text, bodies]).toEqual(['1', [{ amount: 5 }]]);
  });
});

test('on Express, a handler that queries after responding is not acknowledged', async () => {
  const options = { store: postgresStore(db), scope: 'single-tenant', transact: true, onError() {} };
  const app = express().use(idempotent(options), async ({ idempotency: { tx } }, res) => {
    await tx.query("INSERT INTO effects VALUES ('debit')");
    res.sendStatus(201);
    await tx.query("INSERT INTO effects VALUES ('credit')").catch(() => {});
  });
  const { problem } = await send((await listen(createServer(app))).url, { key: 'late' });
  const { rows } = await db.query("SELECT FROM effects WHERE name IN ('debit', 'credit')");
  expect([problem, rows]).toEqual(['handler-failed', []]);
});

test('on Express, a parsed body that is too deep to compare is refused', async () => {
  const app = express().use(express.json(), idempotent({ store: memoryStore(), scope: 'single-tenant' }));
  const body = '['.repeat(600) + ']'.repeat(600);
  expect((await send((await listen(createServer(app))).url, { body })).problem).toBe('body-too-large');
});

test.each([
  [false, [402, 500]],
  [true, [500, 500]],
])('on Hono, an answer written past it is never replayed as a success (transact: %s)', async (transact, statuses) => {
  const app = new Hono()
    .onError((_, c) => c.text('failed', 500))
    .use(onHono.idempotent({ store: postgresStore(db), scope: () => `raw ${transact}`, transact }))
    .post('/pay', (c) => c.env.outgoing.writeHead(402).end() && RESPONSE_ALREADY_SENT);
  const { url } = await listen(createAdaptorServer({ fetch: app.fetch }));
  expect([(await send(url)).status, (await send(url)).status]).toEqual(statuses);
});
