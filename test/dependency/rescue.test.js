import { createFetch, createPolicy } from 'secondwind';
import { describe, expect, test, vi } from 'vitest';
import { never, rejection, times, track, virtual } from '../support/helpers.js';
import { HTTP_CLIENTS } from '../support/http-clients.js';
import { serve } from '../support/server.js';

const ORIGIN = 'http://127.0.0.1:1001';
const HANG = [Infinity];

/** `answer` is given each request's index and path, and gives `[ms, status]`. */
function setUp(answer, settings) {
  const { clock, options } = virtual(settings);
  const sent = [];
  async function send(url, { signal }) {
    const index = sent.push({ at: clock.now(), signal }) - 1;
    const [ms, status = 200, headers] = answer(index, new URL(url).pathname);
    await clock.sleep(ms, signal);
    return new Response(`${index}`, { status, headers });
  }
  const fetch = createFetch({ ...options, fetch: send });
  async function get(path = '/', init = undefined) {
    const startedAt = clock.now();
    const response = await fetch(ORIGIN + path, init);
    return { status: response.status, ms: clock.now() - startedAt, from: Number(await response.text()) };
  }
  /** Gives how the call has ended ten minutes on, or `undefined`. */
  async function outcomeOf(path, init) {
    const call = track(get(path, init));
    await clock.advance(600_000);
    return call.value;
  }
  return { clock, fetch, sent, get, outcomeOf };
}

const inTurn =
  (...answers) =>
  (index) =>
    answers[Math.min(index, answers.length - 1)];

/** A path with no digit, which is therefore a route of its own. */
const slug = (index) => `/${`${index}`.replace(/\d/g, (digit) => 'abcdefghij'[digit])}`;

describe('a read that hangs', () => {
  test.each(['GET', 'HEAD'])('a %s is rescued after 30 s, and the loser is aborted', async (method) => {
    const { clock, fetch, sent, get } = setUp(inTurn(HANG, [10]));
    expect(await clock.run(get('/', { method }))).toEqual({ status: 200, ms: 30_010, from: 1 });
    expect([sent.map(({ signal }) => signal.aborted), clock.pending]).toEqual([[true, false], 0]);
    expect(fetch.policy(ORIGIN).stats()).toMatchObject({ successes: 1, attempts: 2, hedges: 1, tokens: 10 });
  });

  test('so are many that hang together', async () => {
    const { clock, get } = setUp((index) => (index < 100 ? HANG : [10]));
    await clock.run(Promise.all(times(100, () => get())));
    expect(clock.now()).toBeLessThan(40_000);
  });

  test.each([
    ['hangs too', HANG],
    ['fails', [10, 502]],
    ['is throttled', [10, 429]],
  ])('it gets another copy if the first %s', async (_, copy) => {
    const { outcomeOf } = setUp(inTurn(HANG, copy, [10]));
    expect(await outcomeOf()).toMatchObject({ status: 200, from: 2, ms: expect.toSatisfy((ms) => ms < 120_000) });
  });

  test("the next copy heeds the last one's Retry-After", async () => {
    const { sent, outcomeOf } = setUp(inTurn(HANG, [0, 429, { 'retry-after': '200' }], [10]));
    expect(await outcomeOf()).toMatchObject({ status: 200, from: 2 });
    expect(sent[2].at).toBeGreaterThanOrEqual(230_000);
  });

  test('it is rescued although a slow read has just had a copy in vain', async () => {
    const { clock, get, outcomeOf } = setUp(inTurn([40_000], [40_000], HANG, [10]));
    await clock.run(get('/report'));
    expect(await outcomeOf('/user')).toMatchObject({ status: 200, ms: expect.toSatisfy((ms) => ms < 120_000) });
  });

  test('it is rescued although another route has opened the breaker', async () => {
    const answerUser = vi.fn(() => [10]).mockReturnValueOnce(HANG);
    const breaker = { minFailures: 1, minDurationMs: 0 };
    const { clock, fetch, get, outcomeOf } = setUp((_, path) => (path === '/user' ? answerUser() : [0, 500]), {
      breaker,
    });
    await clock.run(get('/thumbnails/1'));
    expect(fetch.policy(ORIGIN).state).toBe('open');
    expect(await outcomeOf('/user')).toMatchObject({ status: 200, ms: 30_010 });
  });

  test('it is rescued although earlier failures have emptied the budget', async () => {
    const { clock, fetch, get, outcomeOf } = setUp(inTurn([0, 500], [0, 500], HANG, [10]), { budget: { burst: 1 } });
    await clock.run(get('/', { retry: { maxAttempts: 2 } }));
    expect(fetch.policy(ORIGIN).stats().tokens).toBe(0);
    expect(await outcomeOf()).toMatchObject({ status: 200, ms: 30_010 });
  });

  test('copies stop at maxAttempts, and an abort ends them all', async () => {
    const { clock, sent, get } = setUp(() => HANG, { maxAttempts: 3 });
    const controller = new AbortController();
    const call = rejection(get('/', { signal: controller.signal }));
    await clock.advance(3_600_000);
    expect([sent.length, clock.pending]).toEqual([3, 0]);
    controller.abort();
    expect([(await call).name, ...sent.map(({ signal }) => signal.aborted)]).toEqual(['AbortError', true, true, true]);
  });

  test('the deadline ends both copies', async () => {
    const { clock, sent, get } = setUp(() => HANG, { deadlineMs: 45_000 });
    expect((await clock.run(rejection(get()))).name).toBe('DeadlineError');
    expect([clock.now(), clock.pending, ...sent.map(({ signal }) => signal.aborted)]).toEqual([45_000, 0, true, true]);
  });

  test('a server that answers nothing gets few copies', async () => {
    const { clock, sent, get } = setUp(() => HANG);
    for (const _ of times(300, Number)) await clock.advance(1000, track(get()));
    expect(sent.length).toBeGreaterThan(300);
    expect(sent.length).toBeLessThanOrEqual(360);
  });
});

describe('a healthy slow endpoint', () => {
  describe.each([
    ['one route', () => '/report'],
    ['a new route each time', slug],
  ])('on %s', (_, pathOf) => {
    test.each([
      [40_000, 0],
      [40_000, 1000],
      [40_000, 40_000],
      [200_000, 10_000],
      [200_000, 200_000],
    ])('that takes %d ms, called every %d ms, is never late and sees at most 1.2 times the load', async (ms, gapMs) => {
      const { clock, sent, get } = setUp(() => [ms]);
      const calls = [];
      for (const index of times(60, Number)) await clock.advance(gapMs, calls.push(get(pathOf(index))));
      const results = await clock.run(Promise.all(calls));
      expect(results.map((result) => [result.status, Math.round(result.ms)])).toEqual(times(60, () => [200, ms]));
      expect(sent.length).toBeLessThanOrEqual(72);
    });
  });

  test('gets no copy once it is known, until it takes twice as long', async () => {
    const { clock, sent, get } = setUp((index) => (index === 22 ? HANG : [40_000]));
    for (const _ of times(21, Number)) await clock.run(get());
    expect(sent).toHaveLength(22);
    expect((await clock.run(get())).ms).toBe(120_000);
  });

  test.each([404, 304])('a slow %d is not held up by the copy', async (status) => {
    const { clock, options } = virtual();
    const signals = [];
    const slow = (_, { signal }) =>
      clock.sleep(40_000, void signals.push(signal)).then(() => new Response(null, { status }));
    const response = await clock.run(createFetch({ ...options, fetch: slow })(ORIGIN));
    expect([response.status, clock.now(), signals[1].aborted]).toEqual([status, 40_000, true]);
  });

  test.each([403, 429, 503])('a copy that gets a %d does not cut the first off', async (status) => {
    const { outcomeOf } = setUp(inTurn([40_000], [10, status]));
    expect(await outcomeOf()).toEqual({ status: 200, ms: 40_000, from: 0 });
  });

  test("the first's own refusal is the answer, whatever the copy got", async () => {
    const { outcomeOf } = setUp(inTurn([40_000, 404], [10, 403]));
    expect(await outcomeOf()).toEqual({ status: 404, ms: 40_000, from: 0 });
  });
});

describe('no copy is sent', () => {
  test.each([
    ['of a POST', { method: 'POST' }],
    ['of a POST with a key', { method: 'POST', headers: { 'idempotency-key': 'k' } }],
    ['of a PUT', { method: 'PUT' }],
    ['of a DELETE', { method: 'DELETE' }],
    ['of a GET that is not idempotent', { retry: { idempotent: false } }],
    ['with timeoutMs', { retry: { timeoutMs: 200_000 } }],
    ['with an endless timeoutMs', { retry: { timeoutMs: Infinity } }],
    ['with one attempt', { retry: { maxAttempts: 1 } }],
    ['beyond maxConcurrent', undefined, { maxConcurrent: 1 }],
  ])('%s', async (_, init, settings = {}) => {
    const { sent, outcomeOf } = setUp(inTurn([100_000], [10]), settings);
    expect([await outcomeOf('/', init), sent.length]).toEqual([{ status: 200, ms: 100_000, from: 0 }, 1]);
  });

  test('of a function', async () => {
    const { clock, options } = virtual();
    const operation = vi.fn(never);
    createPolicy(options).run(operation);
    await clock.advance(600_000);
    expect(operation).toHaveBeenCalledOnce();
  });
});

describe.each(Object.entries(HTTP_CLIENTS))('through %s', (_, create) => {
  async function start(answers, init) {
    const { clock, options } = virtual();
    const { url, requests } = await serve(...answers);
    const call = create(options)(url, init);
    await expect.poll(() => requests.length, { timeout: 10_000 }).toBe(1);
    await clock.advance(30_000);
    return { clock, call, requests };
  }
  const isClosed = ({ socket }) => expect.poll(() => socket.destroyed, { timeout: 10_000 }).toBe(true);

  test('a hung GET is rescued, and its socket is closed', async () => {
    const { call, requests } = await start(['hang', 200]);
    expect(await call).toEqual({ status: 200, text: 'body 200' });
    await isClosed(requests[0]);
  });

  test.each([200, 404])("a slow %d wins, and the copy's socket is closed", async (status) => {
    let first;
    const hold = (_, res) => {
      first = res;
    };
    const { call, requests } = await start([hold, () => first.writeHead(status).end('first')]);
    expect(await call).toEqual({ status, text: 'first' });
    await isClosed(requests[1]);
  });

  test('an abort closes both sockets', async () => {
    const controller = new AbortController();
    const { call, requests } = await start(['hang', () => controller.abort()], { signal: controller.signal });
    await rejection(call);
    await Promise.all([isClosed(requests[0]), isClosed(requests[1])]);
  });
});
