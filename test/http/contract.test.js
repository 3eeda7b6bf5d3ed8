// What every HTTP client promises, on real sockets.
import { Readable } from 'node:stream';
import { retry } from 'secondwind';
import { describe, expect, test } from 'vitest';
import { BODIES } from '../support/bodies.js';
import { rejection, times, virtual } from '../support/helpers.js';
import { HTTP_CLIENTS, why } from '../support/http-clients.js';
import { closedUrl, serve } from '../support/server.js';

const post = (fields) => ({ method: 'POST', body: 'pay', ...fields });
const keyed = post({ headers: { 'Idempotency-Key': 'k' } });
const keysOf = (requests, name = 'idempotency-key') => requests.map(({ headers }) => headers[name]);
const streamOf = (text) => Readable.from([Buffer.from(text)]);

describe.each(Object.entries(HTTP_CLIENTS))('%s', (name, create) => {
  const quick = (options) => create({ baseDelayMs: 1, ...options });

  describe('by method', () => {
    test.each(['GET', 'HEAD', 'OPTIONS', 'PUT', 'delete', 'QUERY'])('%s is retried', async (method) => {
      const { url, requests } = await serve('drop', 503, 200);
      const sent = name.endsWith('request') ? method.toUpperCase() : method;
      expect([(await quick()(url, { method: sent })).status, requests.length]).toEqual([200, 3]);
    });

    test.each([['drop'], [503], [429], [408], [[503, { 'x-should-retry': 'true' }]]])(
      'an unkeyed POST is not resent after %j',
      async (answer) => {
        const { url, requests } = await serve(answer, 200);
        const outcome = await quick({ shouldRetry: () => true })(url, post()).catch((error) => error);
        expect(why(outcome)).toMatchObject({ reason: 'unsafe', attempts: 1, mayHaveApplied: true });
        expect(requests).toHaveLength(1);
      },
    );

    test('an unkeyed POST is resent when it provably was not applied', async () => {
      const { url, requests } = await serve(425, 429, 200);
      expect((await quick({ notAppliedStatuses: [425, 429] })(url, post())).status).toBe(200);
      expect(requests.map(({ body }) => `${body}`)).toEqual(['pay', 'pay', 'pay']);
      const error = await rejection(quick()(await closedUrl(), post()));
      expect(why(error)).toMatchObject({ reason: 'attempts', attempts: 4, mayHaveApplied: false });
    });

    test('a keep-alive socket that closes as it is reused: a GET recovers, and an unkeyed POST is not resent', async () => {
      const used = new WeakSet();
      const { url, requests } = await serve((req, res) =>
        used.has(req.socket) ? req.socket.destroy() : res.end(void used.add(req.socket)),
      );
      const send = quick();
      const settle = () => new Promise(setImmediate);
      await send(url);
      await settle();
      expect((await send(url)).status).toBe(200);
      await settle();
      expect(why(await rejection(send(url, post()))).reason).toBe('unsafe');
      expect(requests.map(({ method }) => method)).toEqual(['GET', 'GET', 'GET', 'POST']);
    });
  });

  describe('giving up', () => {
    test('leaves a readable response, however large', async () => {
      const large = 'x'.repeat(3e6);
      const { url } = await serve(503, 503, 503, [502, {}, large], 404);
      const send = quick();
      const [first, second] = [await send(url), await send(url)];
      expect([first.text === large, why(first).reason]).toEqual([true, 'attempts']);
      expect([second.text, why(second).reason]).toEqual(['body 404', 'permanent']);
    });

    test('leaves it readable when the call is stopped in its wait, and then refuses', async () => {
      const { url, requests } = await serve(503);
      const send = quick({ onRetry: () => send.policy(url).isolate() });
      const response = await send(url);
      expect([response.text, why(response).reason]).toEqual(['body 503', 'circuit-open']);
      expect([(await rejection(send(url))).name, requests.length]).toEqual(['CircuitOpenError', 1]);
    });

    test.each([
      [[500, { 'x-should-retry': 'false' }], 'already-retried'],
      [[503, { 'retry-after': '3600' }], 'retry-after'],
    ])('%j is not retried', async (answer, reason) => {
      expect(why(await quick()((await serve(answer)).url))).toMatchObject({ reason, attempts: 1 });
    });

    test('is not retried by a call around it', async () => {
      const [send, url] = [quick(), await closedUrl()];
      expect(why(await rejection(retry(() => send(url))))).toMatchObject({ reason: 'already-retried', attempts: 1 });
    });

    test('runs the fallback', async () => {
      const fallback = () => (name === 'axios' ? { data: 'stale' } : new Response('stale'));
      expect(await quick({ fallback })((await serve(503)).url)).toEqual({ status: 200, text: 'stale' });
    });
  });

  describe('by key', () => {
    test.each([[keyed], [post({ retry: { idempotencyKey: 'k' } })], [post({ headers: { 'IDEMPOTENCY-KEY': 'k' } })]])(
      '%j is retried under its key',
      async (init) => {
        const { url, requests } = await serve('drop', 409, 200);
        expect((await quick()(url, init)).status).toBe(200);
        expect(keysOf(requests)).toEqual(['k', 'k', 'k']);
      },
    );

    test("a first 409 is the application's own, unless it carries a wait, and a replayed one is final", async () => {
      const { url } = await serve(
        409,
        [409, { 'retry-after': '0' }],
        200,
        'drop',
        [409, { 'idempotent-replayed': 'true' }],
        200,
      );
      const statuses = [];
      for (const _ of times(3, Number)) statuses.push((await quick()(url, keyed)).status);
      expect(statuses).toEqual([409, 200, 409]);
    });

    test('a blank key is no key, and a missing id is refused', async () => {
      const { url, requests } = await serve(503);
      expect(why(await quick()(url, post({ headers: { 'Idempotency-Key': ' ' } }))).reason).toBe('unsafe');
      await expect(quick()(url, post({ headers: { 'Idempotency-Key': 'undefined' } }))).rejects.toThrow(
        'is "undefined"',
      );
      await expect(quick()(url, { ...keyed, retry: { idempotencyKey: 'other' } })).rejects.toThrow('differs');
      expect(requests).toHaveLength(1);
    });

    test("autoKey keys each write to the listed origins alone, and leaves the caller's headers as they are", async () => {
      const listed = await serve(503, 200, 200, 200);
      const other = await serve(503);
      const send = quick({ autoKey: { origins: [`${listed.url.toUpperCase()}/`], header: 'X-Request-Key' } });
      const headers = Object.freeze({ a: '1' });
      for (const init of [
        post({ headers }),
        post({ method: 'PATCH', headers }),
        {},
        post({ headers: { 'x-request-key': 'mine' } }),
      ])
        await send(listed.url, init);
      const [first, retried, second, read, mine] = keysOf(listed.requests, 'x-request-key');
      expect([retried, read, mine]).toEqual([first, undefined, 'mine']);
      expect(second).not.toBe(first);
      await send(other.url, post());
      expect(keysOf(other.requests, 'x-request-key')).toEqual([undefined]);
    });

    test('a call around it does not repeat a write under a new automatic key', async () => {
      const { url, requests } = await serve('drop', 'hang');
      const send = quick({ autoKey: { origins: [url] }, maxAttempts: 1 });
      await rejection(retry(() => send(url, post())));
      await rejection(retry(({ signal }) => send(url, post({ signal })), { timeoutMs: 500 }));
      expect(requests).toHaveLength(2);
    });
  });

  // `request` follows none.
  describe.skipIf(name.endsWith('request'))('after a redirect', () => {
    test.each([303, 307])('by %d, a refusal proves nothing', async (status) => {
      const { url, requests } = await serve([status, { location: await closedUrl() }]);
      expect([why(await rejection(quick()(url, post()))).mayHaveApplied, requests.length]).toEqual([true, 1]);
    });

    test('nor does a 425', async () => {
      const { url, requests } = await serve([307, { location: '/next' }], 425);
      expect([why(await quick()(url, post())).reason, requests.length]).toEqual(['unsafe', 2]);
    });
  });

  describe('bodies', () => {
    test.each(BODIES)('%s is sent with the same bytes each time', async (_, make, change) => {
      const { url, requests } = await serve(503, 'drop', 200);
      const body = make();
      expect((await quick({ onRetry: () => change?.(body) })(url, { method: 'PUT', body })).status).toBe(200);
      const [first, ...rest] = requests.map(({ body, headers }) => [body.toString('latin1'), headers['content-type']]);
      expect([first[0].includes('pay'), rest]).toEqual([true, [first, first]]);
      if (!(body instanceof FormData)) return;
      const received = await new Response(requests[2].body, { headers: { 'content-type': first[1] } }).formData();
      expect([...received.keys()]).toEqual(['file']);
    });

    test('a stream is sent once, unless a factory makes it', async () => {
      const { url, requests } = await serve(503, 503, 200);
      expect(why(await quick()(url, { method: 'PUT', body: streamOf('once') })).reason).toBe('unsafe');
      await quick()(url, { method: 'PUT', body: streamOf('unused'), retry: { body: () => streamOf('again') } });
      expect(requests.map(({ body }) => `${body}`)).toEqual(['once', 'again', 'again']);
    });

    test('retried 503s of 5 MB leave no stuck socket', async () => {
      const big = Buffer.alloc(5e6);
      const failing = new Set();
      const { url } = await serve((req, res) => {
        if (req.headers['x-retry']) return res.end('ok');
        failing.add(res.on('close', () => failing.delete(res)));
        res.writeHead(503).end(big);
      });
      const send = quick({ beforeRetry: ({ request }) => request.headers.set('x-retry', '1') });
      for (const _ of times(4, Number)) {
        expect(await Promise.all(times(10, () => send(url)))).toEqual(times(10, () => ({ status: 200, text: 'ok' })));
      }
      await expect.poll(() => failing.size).toBe(0);
    });
  });

  describe('between attempts', () => {
    test('beforeRetry refreshes a token after a 401, and cannot change the key', async () => {
      const { url, requests } = await serve(401, 200);
      const send = quick({
        shouldRetry: ({ value, error, attempt }) => ((value ?? error).status === 401 ? attempt === 1 : undefined),
        async beforeRetry({ request, response }) {
          request.url += `signed?after=${response.status}`;
          request.body = 'pay more';
          request.headers.set('authorization', await 'fresh');
          request.headers.delete('idempotency-key');
        },
      });
      await send(`${url}/`, post({ headers: { Authorization: 'stale', 'idempotency-key': 'k' } }));
      expect(requests[1]).toMatchObject({
        url: '/signed?after=401',
        headers: { authorization: 'fresh', 'idempotency-key': 'k' },
        body: Buffer.from('pay more'),
      });
    });

    test("the server's wait is a floor, and the attempt's number is passed on", async () => {
      const { url, requests } = await serve([429, { 'retry-after': '30' }], 200);
      const { clock, options } = virtual({
        propagate: true,
        onRetry: ({ delayMs }) => setImmediate(() => clock.advance(delayMs)),
      });
      await quick(options)(url);
      expect([clock.now() >= 30_000, keysOf(requests, 'x-retry-attempt')]).toEqual([true, ['1', '2']]);
    });

    test.each([
      ['an attempt', 'hang'],
      ['a wait', [503, { 'retry-after': '30' }]],
    ])('an abort ends %s at once, and nothing follows', async (_, answer) => {
      const controller = new AbortController();
      const { url, requests } = await serve(answer);
      const { clock, options } = virtual();
      const send = quick(options);
      const call = rejection(send(url, { signal: controller.signal }));
      await expect.poll(() => (answer === 'hang' ? requests.length : send.policy(url).stats().attempts)).toBe(1);
      controller.abort();
      expect((await call).name).toMatch(/AbortError|CanceledError/);
      await expect.poll(() => send.policy(url).stats().failures).toBe(1);
      expect([clock.pending, requests.length]).toEqual([0, 1]);
    });

    test.each([{ timeoutMs: 300 }, { hedge: { delayMs: 300 } }])(
      '%j gets past a request that hangs, and closes it',
      async (options) => {
        const { url, requests } = await serve('hang', 200);
        expect((await quick(options)(url)).text).toBe('body 200');
        await expect.poll(() => requests[0].socket.destroyed).toBe(true);
      },
    );

    test('a dead target is left for a live one', async () => {
      const [dead, { url, requests }] = [await closedUrl(), await serve(200)];
      await quick({ targets: [dead, url], prefer: 'first' })(`${dead}/pay?id=1`, post());
      expect(requests).toMatchObject([
        { url: '/pay?id=1', headers: { host: new URL(url).host }, body: Buffer.from('pay') },
      ]);
    });
  });
});
