import { Readable } from 'node:stream';
import { inspect } from 'node:util';
import { createFetch, explain } from 'secondwind';
import { Agent, fetch as undiciFetch } from 'undici';
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { BODIES } from '../support/bodies.js';
import { collectGarbage, never, rejection, times, track, virtual } from '../support/helpers.js';
import { serve } from '../support/server.js';

const quickFetch = (options) => createFetch({ baseDelayMs: 1, ...options });
const streamOf = (text) => new Blob([text]).stream();

afterEach(() => vi.unstubAllGlobals());

describe('bodies', () => {
  test.each([...BODIES, ['URLSearchParams', () => new URLSearchParams({ pay: '1' }), (body) => body.set('pay', '2')]])(
    '%s is sent with the same bytes each time, alone or in a Request',
    async (_, make, change) => {
      for (const inRequest of [false, true]) {
        const { url, requests } = await serve(503, 'drop', 200);
        const init = { method: 'PUT', body: make() };
        const call = inRequest ? quickFetch()(new Request(url, init)) : quickFetch()(url, init);
        change?.(init.body);
        expect((await call).status).toBe(200);
        const [first, ...rest] = requests.map(({ body, headers }) => [
          body.toString('latin1'),
          headers['content-type'],
        ]);
        expect(first[0]).toContain('pay');
        expect(rest).toEqual([first, first]);
        if (init.body instanceof FormData) {
          expect([
            ...(await new Response(requests[2].body, { headers: { 'content-type': first[1] } }).formData()).keys(),
          ]).toEqual(['file']);
        }
      }
    },
  );

  test.each([
    ['a web stream', (url) => [url, { method: 'PUT', body: streamOf('pay'), duplex: 'half' }]],
    ['a Node stream', (url) => [url, { method: 'PUT', body: Readable.from([Buffer.from('pay')]) }]],
    [
      'a Request made from a stream',
      (url) => [new Request(url, { method: 'PUT', body: streamOf('pay'), duplex: 'half' })],
    ],
  ])('%s is sent once', async (_, make) => {
    const { url, requests } = await serve(503, 200);
    expect(explain(await quickFetch()(...make(url))).reason).toBe('unsafe');
    expect(requests.map(({ body }) => `${body}`)).toEqual(['pay']);
  });

  test('a stream is not buffered', async () => {
    const { url, server } = await serve(200);
    const body = new ReadableStream({
      start(source) {
        source.enqueue(new Uint8Array(1));
        server.once('request', () => source.close());
      },
    });
    expect((await quickFetch()(new Request(url, { method: 'PUT', body, duplex: 'half' }))).status).toBe(200);
  });
});

describe('responses', () => {
  test('200 retried 503s of 5 MB leave no stuck socket', async () => {
    const big = Buffer.alloc(5e6);
    const failing = new Set();
    const { url } = await serve((req, res) => {
      if (req.headers['x-retry']) return res.end('ok');
      failing.add(res);
      res
        .on('close', () => failing.delete(res))
        .writeHead(503)
        .end(big);
    });
    const dispatcher = new Agent({ connections: 4 });
    onTestFinished(() => dispatcher.destroy());
    const fetch = quickFetch({ fetch: undiciFetch, beforeRetry: ({ request }) => request.headers.set('x-retry', '1') });
    for (const _ of times(20, Number)) {
      const texts = await Promise.all(times(10, async () => (await fetch(url, { dispatcher })).text()));
      expect(texts).toEqual(times(10, () => 'ok'));
    }
    await expect.poll(() => failing.size).toBe(0);
  });

  test('the caller can abort reading the body, even after garbage collection', async () => {
    const { url } = await serve((_, res) => res.write('start'));
    const controller = new AbortController();
    const reader = (await quickFetch()(url, { signal: controller.signal })).body.getReader();
    await reader.read();
    await collectGarbage();
    const reason = new Error('enough');
    controller.abort(reason);
    expect(await rejection(reader.read())).toBe(reason);
  });

  test('the timeout ends at the headers', async () => {
    const { clock, options } = virtual({ timeoutMs: 100, deadlineMs: 100 });
    const { url } = await serve((_, res) => {
      res.write('a');
      clock.setTimer(() => res.end('b'), 1000);
    });
    const response = await createFetch(options)(url);
    await clock.advance(1000);
    expect(await response.text()).toBe('ab');
  });

  test('neither a read nor a write times out by default', async () => {
    const { clock, options } = virtual({ fetch: never, baseDelayMs: 0 });
    const write = track(createFetch(options)('http://127.0.0.1/', { method: 'PUT' }));
    const read = track(createFetch(options)('http://127.0.0.1/'));
    await clock.advance(3_600_000);
    expect([read.settled, write.settled]).toEqual([false, false]);
  });

  test('of 200 callers given one Retry-After, none is early and at most 20% return in any 50 ms', async () => {
    const { clock, options } = virtual();
    const returns = [];
    const limited = async () =>
      clock.now()
        ? new Response(`${returns.push(clock.now())}`)
        : new Response(null, { status: 429, headers: { 'retry-after': '1' } });
    const fetch = createFetch({ ...options, fetch: limited });
    await clock.run(Promise.all(times(200, () => fetch('http://127.0.0.1/'))));
    expect([returns.length, Math.min(...returns) >= 1000]).toEqual([200, true]);
    expect(
      Math.max(...returns.map((from) => returns.filter((at) => at >= from && at < from + 50).length)),
    ).toBeLessThanOrEqual(40);
  });
});

describe('requests', () => {
  test("unknown init fields reach every attempt, and the caller's objects are not changed", async () => {
    const { url } = await serve(503, 200);
    const spy = vi.fn(fetch);
    const headers = new Headers({ a: '1' });
    const init = Object.freeze({ method: 'POST', headers, custom: 7, retry: Object.freeze({ maxAttempts: 2 }) });
    await quickFetch({ fetch: spy, autoKey: { origins: [url] } })(new URL(url), init);
    expect(spy.mock.calls.map(([, sent]) => [sent.custom, sent.retry])).toEqual(times(2, () => [7, undefined]));
    expect([...headers]).toEqual([['a', '1']]);
  });

  test("a Request's signal aborts the call, and a Request may stand as the init", async () => {
    const { url, requests } = await serve(200);
    expect(await rejection(quickFetch()(new Request(url, { signal: AbortSignal.abort('why') })))).toBe('why');
    await quickFetch()(url, new Request(url, { method: 'POST', body: 'pay', headers: { a: '1' } }));
    expect(requests).toMatchObject([{ method: 'POST', headers: { a: '1' }, body: Buffer.from('pay') }]);
  });

  test('beforeRetry refreshes a token after a 401, and cannot change the key', async () => {
    const { url, requests } = await serve(401, 200);
    const fetch = quickFetch({
      shouldRetry: ({ value, attempt }) => (value?.status === 401 ? attempt === 1 : undefined),
      async beforeRetry({ request, response }) {
        request.url += `signed?after=${response.status}`;
        request.headers.set('authorization', await 'fresh');
        request.headers.delete('idempotency-key');
      },
    });
    await fetch(
      new Request(url, { method: 'POST', body: 'pay', headers: { authorization: 'stale', 'idempotency-key': 'k' } }),
    );
    expect(requests[1]).toMatchObject({
      method: 'POST',
      url: '/signed?after=401',
      headers: { authorization: 'fresh', 'idempotency-key': 'k' },
      body: Buffer.from('pay'),
    });
  });

  test('beforeRetry may replace a form', async () => {
    const { url, requests } = await serve(503, 200);
    const body = new FormData();
    await quickFetch({ beforeRetry: ({ request }) => Object.assign(request, { body }) })(url, { method: 'PUT', body });
    expect(`${requests[1].body}`).toContain(requests[1].headers['content-type'].split('=')[1]);
  });

  test('a throwing beforeRetry ends the call with its error', async () => {
    const { url, requests } = await serve(425);
    const failure = new Error('no token');
    expect(await rejection(quickFetch({ beforeRetry: () => Promise.reject(failure) })(url, { method: 'POST' }))).toBe(
      failure,
    );
    expect([requests.length, explain(failure).mayHaveApplied]).toEqual([1, false]);
  });

  test('bad input rejects without a retry', async () => {
    expect(explain(await rejection(quickFetch()('not a url')))).toMatchObject({ reason: 'permanent', attempts: 1 });
    await expect(quickFetch()('http://127.0.0.1/', { retry: { retries: 1 } })).rejects.toThrow('retry.retries');
  });

  test('errors and events hold no secret', async () => {
    const { url } = await serve([503, { 'set-cookie': 'SECRET' }, 'SECRET'], 'hang', [503, { 'set-cookie': 'SECRET' }]);
    const seen = [];
    const fetch = quickFetch({
      onEvent: (event) => seen.push(event),
      timeoutMs: 200,
      maxAttempts: 2,
      breaker: { openOn: ['attempts'] },
    });
    const send = () =>
      fetch(`${url}/a?token=SECRET`, { method: 'PUT', body: 'SECRET', headers: { authorization: 'SECRET' } });
    const errors = [await rejection(send()), await rejection(send())];
    expect(errors.map(({ name }) => name)).toEqual(['TimeoutError', 'CircuitOpenError']);
    expect(seen.map(({ type }) => type)).toEqual(expect.arrayContaining(['retry', 'give-up']));
    expect(inspect([seen, errors, errors.map(explain)], { depth: null })).not.toContain('SECRET');
  });
});

describe('the global fetch', () => {
  test.each([
    ['itself', (own) => own],
    ['a wrapper around it', (own) => (input, init) => own(input, init)],
    ['an async wrapper', (own) => async (input, init) => own(await input, { ...init })],
    ['a wrapper that makes a Request', (own) => (input, init) => own(new Request(input, init))],
    ['a second one', () => quickFetch()],
  ])('may be %s', async (_, wrap) => {
    const { url, requests } = await serve(503);
    const own = quickFetch();
    vi.stubGlobal('fetch', own);
    vi.stubGlobal('fetch', wrap(own));
    expect([(await fetch(url)).status, requests.length]).toEqual([503, 4]);
  });

  test('may be mocked later', async () => {
    const own = quickFetch();
    vi.stubGlobal('fetch', async (url) => new Response(url));
    expect(await (await own('/relative')).text()).toBe('/relative');
  });
});
