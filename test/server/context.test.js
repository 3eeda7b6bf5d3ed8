import { createServer } from 'node:http';
import OpenAI from 'openai';
import { createFetch, createPolicy, explain, PermanentError, retry } from 'secondwind';
import { outsideContext, retryContext } from 'secondwind/express';
import { describe, expect, test, vi } from 'vitest';
import { down, never, rejection, track, virtual } from '../support/helpers.js';
import { LAYERS } from '../support/layers.js';
import { latch, send, start } from '../support/raw-client.js';
import { listen, serve } from '../support/server.js';

const quick = { baseDelayMs: 1 };

describe.each(Object.entries(LAYERS))('%s', (_, makeServer) => {
  const setUp = async (handler, options) => listen(await makeServer(handler, options));

  test.each([
    ['a call that gave up', () => retry(down, quick), {}, 'false'],
    ["the service's own failure", () => 503, {}, undefined],
    ['a permanent failure', () => retry(() => Promise.reject(new PermanentError())), {}, undefined],
    ['a failure that was handled', () => retry(down, quick).catch(() => 200), {}, undefined],
    ["a call left to the caller's retries", () => retry(down, quick), { retries: 'caller' }, undefined],
    ['one that is not safe to repeat', () => retry(down, { idempotent: false }), { retries: 'caller' }, 'false'],
  ])('marks %s accordingly', async (_, handler, options, mark) => {
    const { url } = await setUp(handler, options);
    for (const method of ['GET', 'POST']) expect((await send(url, { method })).headers['x-should-retry']).toBe(mark);
  });

  test("one request's give-up does not mark another's response", async () => {
    const gaveUp = latch();
    const { url } = await setUp(({ method }) =>
      method === 'GET' ? gaveUp.opened.then(() => 503) : retry(down, quick).finally(gaveUp.open),
    );
    const responses = await Promise.all([send(url, { method: 'GET' }), send(url)]);
    expect(responses.map(({ headers }) => headers['x-should-retry'])).toEqual([undefined, 'false']);
  });

  test.each([
    [{}, 1, Infinity],
    [{ 'x-deadline-ms': '250', 'x-retry-attempt': '3' }, 3, 250],
    [{ 'grpc-timeout': '2S', 'grpc-previous-rpc-attempts': '1' }, 2, 2000],
    [{ 'x-envoy-expected-rq-timeout-ms': '900', 'x-deadline-ms': '5000', 'x-envoy-attempt-count': '4' }, 4, 900],
    [{ 'x-envoy-expected-rq-timeout-ms': '0' }, 1, Infinity],
    [{ 'x-deadline-ms': '-5', 'grpc-timeout': '5s', 'x-retry-attempt': '1e9' }, 1, Infinity],
    [{ 'x-deadline-ms': '', 'x-retry-attempt': 'two' }, 1, Infinity],
  ])('reads %j', async (headers, attempt, remainingMs) => {
    const handler = vi.fn(() => 200);
    await send((await setUp(handler, { clock: virtual().clock })).url, { headers });
    const [{ context }] = handler.mock.calls[0];
    expect([context.attempt, context.remainingMs]).toEqual([attempt, remainingMs]);
  });

  test('refuses a request that arrives expired', async () => {
    const handler = vi.fn();
    const response = await send((await setUp(handler)).url, { headers: { 'x-deadline-ms': '0' } });
    expect([response.status, response.problem, handler.mock.calls]).toEqual([504, 'deadline-expired', []]);
  });

  /** Sends a request whose handler starts `work`, and answers when `answer` is called. */
  async function begin(work, request, contextOptions) {
    const { clock, options } = virtual({ jitter: 'none' });
    const [started, answered] = [latch(), latch()];
    const handler = () => started.open({ call: track(work(options)) }) ?? answered.opened;
    const { url, sockets } = await setUp(handler, { clock, ...contextOptions });
    const req = start(url, { headers: { 'x-deadline-ms': '1200' }, ...request });
    async function leave() {
      req.destroy();
      await expect.poll(() => sockets.size).toBe(0);
      await clock.advance(0);
    }
    const answer = () => new Promise((resolve) => req.on('response', resolve) && answered.open(200));
    return { clock, leave, answer, ...(await started.opened) };
  }

  test('work started outside the context outlives the request', async () => {
    const { clock, call, leave } = await begin((options) => outsideContext(() => retry(never, options)), {
      method: 'GET',
    });
    await clock.advance(2000);
    await leave();
    expect(call.settled).toBe(false);
  });

  const cancellable = [[{ method: 'GET' }], [{ method: 'POST' }, { cancelWrites: true }]];

  test.each(cancellable)('the deadline of %j cancels the calls inside', async (request, contextOptions) => {
    const { clock, call } = await begin(
      (options) => retry(never, { ...options, deadlineMs: 9000 }),
      request,
      contextOptions,
    );
    await clock.advance(1200);
    expect([call.error.name, explain(call.error).reason]).toEqual(['DeadlineError', 'deadline']);
  });

  test.each(cancellable)('a disconnect from %j cancels them', async (request, contextOptions) => {
    const { call, leave } = await begin((options) => createPolicy(options).run(never), request, contextOptions);
    await leave();
    expect(explain(call.error).reason).toBe('aborted');
  });

  test('an inbound deadline only shortens ours', async () => {
    const { clock, call } = await begin((options) => retry(never, { ...options, deadlineMs: 100 }), { method: 'GET' });
    await clock.advance(100);
    expect(call.error.name).toBe('DeadlineError');
  });

  test('a write runs to its end, but starts no retry past the deadline', async () => {
    const { clock, call, leave } = await begin(async (options) => {
      const early = await rejection(retry(down, options));
      await retry(() => options.clock.sleep(5000), options);
      return [early, await rejection(retry(down, options))].map(explain);
    });
    await leave();
    await clock.advance(10_000);
    expect(call.value).toMatchObject([
      { attempts: 2, reason: 'deadline' },
      { attempts: 1, reason: 'deadline' },
    ]);
  });

  test('background work that outlives the response is not cancelled', async () => {
    const slowly = (options) =>
      retry(({ attempt }) => options.clock.sleep(2000).then(() => attempt > 1 || down()), options);
    const { clock, call, answer, leave } = await begin(slowly, { method: 'GET' });
    await answer();
    await leave();
    await clock.advance(10_000);
    expect(call.value).toBe(true);
  });
});

describe('propagate', () => {
  const stamps = ({ requests }) =>
    requests.map(({ headers }) => [headers['x-deadline-ms'], headers['x-retry-attempt']]);

  test('sends the smaller of the timeout and the time left, and the attempt', async () => {
    const server = await serve(503, 200);
    const { clock, options } = virtual({ timeoutMs: 800, deadlineMs: 1000, jitter: 'none', propagate: true });
    await createFetch({ ...options, onRetry: () => clock.advance(500) })(server.url);
    expect(stamps(server)).toEqual([
      ['800', '1'],
      ['500', '2'],
    ]);
  });

  test('sends nothing by default, or to an origin that is not listed', async () => {
    const [listed, other] = [await serve(200), await serve(200)];
    const fetch = createFetch({ propagate: [listed.url] });
    await Promise.all([createFetch()(other.url), fetch(other.url), fetch(listed.url, { method: 'POST' })]);
    expect(other.requests).toHaveLength(2);
    expect([stamps(other).flat().filter(Boolean), stamps(listed)]).toEqual([[], [[undefined, '1']]]);
  });
});

describe.each([3, 5])('a chain of %d services', (depth) => {
  const keyed = { method: 'POST', body: '{}', headers: { 'idempotency-key': 'k', 'content-type': 'application/json' } };

  /** `optionsAt(0)` are the first caller's. */
  async function chainTo(leaf, contextOptions, optionsAt = () => ({})) {
    const clientAt = (layer) => createFetch({ baseDelayMs: 10, propagate: true, ...optionsAt(layer) });
    let { url } = leaf;
    for (let layer = depth; layer > 0; layer--) {
      const [next, fetch] = [url, clientAt(layer)];
      const handler = async ({ method }) => ((await fetch(next, method === 'POST' ? keyed : {})).ok ? 200 : 502);
      ({ url } = await listen(await Object.values(LAYERS)[layer % 3](handler, contextOptions)));
    }
    return { url, call: (init) => clientAt(0)(url, init) };
  }

  describe.each([
    ['GET', {}],
    ['keyed POST', keyed],
  ])('%s', (_, init) => {
    test.each(['here', 'caller'])(
      'with retries %s, a dead leaf gets 4 requests, and a blip is ridden out',
      async (retries) => {
        for (const failure of [503, 'drop']) {
          const dead = await serve(failure);
          expect([(await (await chainTo(dead, { retries })).call(init)).ok, dead.requests.length]).toEqual([false, 4]);
        }
        const blipping = await serve(503, 'drop', 200);
        expect([(await (await chainTo(blipping, { retries })).call(init)).ok, blipping.requests.length]).toEqual([
          true,
          3,
        ]);
      },
    );

    test.each([
      ['equal', () => 150],
      ['growing inwards', (layer) => 150 + 50 * layer],
      ['shrinking inwards', (layer) => 100 + 70 * (depth - layer)],
    ])('with a hanging leaf and timeouts %s, requests do not multiply', async (_, timeoutAt) => {
      const leaf = await serve('hang');
      const { call } = await chainTo(leaf, {}, (layer) => ({ timeoutMs: timeoutAt(layer) }));
      await call(init).catch(() => {});
      await expect.poll(() => leaf.requests.length).toBeGreaterThan(0);
      await expect.poll(() => leaf.requests.every(({ socket }) => socket.destroyed), { timeout: 5000 }).toBe(true);
      expect(leaf.requests.length).toBeLessThanOrEqual(4);
    });
  });

  test("no leaf request of a GET starts after the first caller's deadline", async () => {
    const leaf = await serve('hang');
    const { call } = await chainTo(leaf, {}, (layer) =>
      layer ? { timeoutMs: layer < depth ? 5000 : 50, maxAttempts: 100 } : { deadlineMs: 400 },
    );
    await call().catch(() => {});
    const endedAt = performance.now();
    await new Promise((resolve) => setTimeout(resolve, 500));
    expect(leaf.requests.length).toBeGreaterThan(1);
    expect(leaf.requests.filter(({ at }) => at > endedAt + 100)).toEqual([]);
  });

  test('the openai client does not retry a marked response', async () => {
    const leaf = await serve(503);
    const { url } = await chainTo(leaf);
    const openai = new OpenAI({ baseURL: url, apiKey: 'dummy', maxRetries: 2 });
    expect([(await rejection(openai.models.list())).status, leaf.requests.length]).toEqual([502, 4]);
  });
});

test('the deadline lapses once the headers are sent', async () => {
  const { clock, options } = virtual();
  const middleware = retryContext({ clock });
  async function stream(res) {
    res.write(await retry(() => 'first ', options));
    await clock.advance(500);
    res.end(await retry(() => 'second', options).catch(String));
  }
  const { url } = await listen(createServer((req, res) => middleware(req, res, () => stream(res))));
  expect(await (await fetch(url, { headers: { 'x-deadline-ms': '100' } })).text()).toBe('first second');
});

test('mounting it without parentheses says so', () => {
  expect(() => retryContext({ url: '/' })).toThrow('with its parentheses');
});

test("propagate keeps a shorter deadline of the caller's, and takes no wildcard", async () => {
  const { url, requests } = await serve(200);
  await createFetch({ propagate: true })(url, { headers: { 'x-deadline-ms': '50' } });
  expect(requests[0].headers['x-deadline-ms']).toBe('50');
  expect(() => createFetch({ propagate: ['http://*.example.com'] })).toThrow('an array of origins');
});
