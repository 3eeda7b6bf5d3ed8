import { createFetch, explain, retry } from 'secondwind';
import { describe, expect, test } from 'vitest';
import { rejection } from '../support/helpers.js';
import { closedUrl, serve } from '../support/server.js';

const quickFetch = (options) => createFetch({ baseDelayMs: 1, ...options });
const post = (fields) => ({ method: 'POST', body: 'pay', ...fields });
const keyed = post({ headers: { 'Idempotency-Key': 'k' } });

describe('by method', () => {
  test.each(['GET', 'HEAD', 'OPTIONS', 'PUT', 'delete', 'QUERY'])('%s is retried', async (method) => {
    const { url, requests } = await serve('drop', 503, 200);
    expect([(await quickFetch()(url, { method })).status, requests.length]).toEqual([200, 3]);
  });

  test.each([['drop'], [503], [429], [408], [[503, { 'x-should-retry': 'true' }]]])(
    'an unkeyed POST is not resent after %j',
    async (answer) => {
      const { url, requests } = await serve(answer, 200);
      const outcome = await quickFetch({ shouldRetry: () => true })(url, post()).catch((error) => error);
      expect(explain(outcome)).toMatchObject({ reason: 'unsafe', attempts: 1, mayHaveApplied: true });
      expect(requests).toHaveLength(1);
    },
  );

  test('an unkeyed POST is resent when it provably was not applied', async () => {
    const { url, requests } = await serve(425, 429, 200);
    expect((await quickFetch({ notAppliedStatuses: [425, 429] })(url, post())).status).toBe(200);
    expect(requests).toHaveLength(3);
    const error = await rejection(quickFetch()(await closedUrl(), post()));
    expect(explain(error)).toMatchObject({ reason: 'attempts', attempts: 4, mayHaveApplied: false });
  });

  test('a keep-alive socket that closes as it is reused: a GET recovers, and an unkeyed POST is not resent', async () => {
    const used = new WeakSet();
    const { url, requests } = await serve((req, res) =>
      used.has(req.socket) ? req.socket.destroy() : res.end(void used.add(req.socket)),
    );
    const fetch = quickFetch();
    const settle = () => new Promise(setImmediate);
    await (await fetch(url)).text();
    await settle();
    expect((await fetch(url)).status).toBe(200);
    await settle();
    expect(explain(await rejection(fetch(url, post()))).reason).toBe('unsafe');
    expect(requests.map(({ method }) => method)).toEqual(['GET', 'GET', 'GET', 'POST']);
  });

  test('a call that gives up resolves with a readable response', async () => {
    const { url } = await serve(503, 503, 503, 502, 404);
    const fetch = quickFetch();
    for (const [text, reason] of [
      ['body 502', 'attempts'],
      ['body 404', 'permanent'],
    ]) {
      const response = await fetch(url);
      expect([await response.text(), explain(response).reason]).toEqual([text, reason]);
    }
  });

  test('a response stays readable when the call is stopped in its wait', async () => {
    const { url } = await serve(503);
    const fetch = quickFetch({ onRetry: () => fetch.policy(url).isolate() });
    const response = await fetch(url);
    expect([await response.text(), explain(response).reason]).toEqual(['body 503', 'circuit-open']);
  });

  test('a marked 5xx is not retried', async () => {
    const { url } = await serve([500, { 'x-should-retry': 'false' }]);
    expect(explain(await quickFetch()(url))).toMatchObject({ reason: 'already-retried', attempts: 1 });
  });
});

describe('by key', () => {
  const keysOf = (requests, name = 'idempotency-key') => requests.map(({ headers }) => headers[name]);

  test.each([[keyed], [post({ retry: { idempotencyKey: 'k' } })], [post({ headers: [['IDEMPOTENCY-KEY', ' k ']] })]])(
    '%j is retried under its key',
    async (init) => {
      const { url, requests } = await serve('drop', 409, 200);
      expect((await quickFetch()(url, init)).status).toBe(200);
      expect(keysOf(requests)).toEqual(['k', 'k', 'k']);
    },
  );

  test("a first 409 is the application's own, unless it carries a wait", async () => {
    const { url } = await serve(409, [409, { 'retry-after': '0' }], 200);
    expect([(await quickFetch()(url, keyed)).status, (await quickFetch()(url, keyed)).status]).toEqual([409, 200]);
  });

  test('an empty key is no key, and a missing id is refused', async () => {
    const { url, requests } = await serve(503);
    expect(explain(await quickFetch()(url, post({ headers: { 'Idempotency-Key': ' ' } }))).reason).toBe('unsafe');
    await expect(quickFetch()(url, post({ headers: { 'Idempotency-Key': undefined } }))).rejects.toThrow(
      'Idempotency-Key is "undefined"',
    );
    await expect(quickFetch()(url, { ...keyed, retry: { idempotencyKey: 'other' } })).rejects.toThrow('differs');
    expect(requests).toHaveLength(1);
  });

  test('autoKey keys each write to the listed origins alone', async () => {
    const listed = await serve(503, 200, 200, 200);
    const other = await serve(503);
    const fetch = quickFetch({ autoKey: { origins: [`${listed.url.toUpperCase()}/`], header: 'X-Request-Key' } });
    for (const init of [post(), post({ method: 'PATCH' }), {}, post({ headers: { 'x-request-key': 'mine' } })])
      await fetch(listed.url, init);
    const [first, retried, second, read, mine] = keysOf(listed.requests, 'x-request-key');
    expect([retried, read, mine]).toEqual([first, undefined, 'mine']);
    expect(second).not.toBe(first);
    await fetch(other.url, post());
    expect(keysOf(other.requests, 'x-request-key')).toEqual([undefined]);
  });
});

describe('redirects', () => {
  test.each([303, 307])('a refusal after a %d proves nothing', async (status) => {
    const { url, requests } = await serve([status, { location: await closedUrl() }]);
    expect(explain(await rejection(quickFetch()(url, post())))).toMatchObject({
      reason: 'unsafe',
      mayHaveApplied: true,
    });
    expect(requests).toHaveLength(1);
  });

  test('nor does a refusal by the same origin', async () => {
    const { url, server } = await serve((_, res) => {
      server.close();
      res.writeHead(303, { location: '/receipt', connection: 'close' }).end();
    });
    const error = await rejection(quickFetch()(url, post()));
    expect([error.cause.code, explain(error)]).toMatchObject(['ECONNREFUSED', { attempts: 1, mayHaveApplied: true }]);
  });

  test('nor does a 425', async () => {
    const { url, requests } = await serve([303, { location: '/next' }], 425);
    expect(explain(await quickFetch()(url, post())).reason).toBe('unsafe');
    expect(requests).toHaveLength(2);
  });

  const cases = [301, 302, 303, 307, 308].flatMap((status) =>
    ['POST', 'PUT'].flatMap((method) => [
      [status, method, true],
      [status, method, false],
    ]),
  );
  test.each(cases)(
    'a %d after %s is followed as fetch does (cross-origin: %s)',
    async (status, method, isCrossOrigin) => {
      const other = await serve(200);
      const { url, requests } = await serve((req, res) =>
        req.url === '/'
          ? res.writeHead(status, { location: `${isCrossOrigin ? other.url : ''}/next` }).end()
          : res.end(),
      );
      const headers = { authorization: 'secret', cookie: 'a=b', 'content-type': 'text/x', 'x-kept': '1' };
      const follow = async (send) => {
        const response = await send(url, { method, body: 'pay', headers });
        const { at, socket, ...received } = (isCrossOrigin ? other.requests : requests).at(-1);
        return [response.url, response.redirected, response.status, received];
      };
      expect(await follow(quickFetch())).toEqual(await follow(fetch));
    },
  );

  test("the caller's own redirect mode is kept", async () => {
    const { url } = await serve([303, { location: '/next' }]);
    expect((await quickFetch()(url, post({ redirect: 'manual' }))).status).toBe(303);
  });

  test('a redirect to another scheme is refused', async () => {
    const { url } = await serve([303, { location: 'data:,forged' }]);
    await expect(quickFetch()(url, post())).rejects.toThrow('cannot follow');
  });
});

describe('inside another call', () => {
  test.each([
    ['its own timeout', (fetch, url) => retry(() => fetch(url, post({ signal: AbortSignal.timeout(100) })))],
    [
      "the outer call's timeout",
      (fetch, url) => retry(({ signal }) => fetch(url, post({ signal })), { timeoutMs: 100 }),
    ],
  ])('an unkeyed POST cut short by %s is not sent again', async (_, call) => {
    const { url } = await serve('hang');
    expect(explain(await rejection(call(quickFetch(), url)))).toMatchObject({ reason: 'unsafe', attempts: 1 });
  });

  test('an earlier request that succeeded counts as applied', async () => {
    const [{ url }, dead] = [await serve(200), await closedUrl()];
    const fetch = quickFetch();
    const error = await rejection(retry(() => fetch(url, post()).then(() => fetch(dead, post()))));
    expect(explain(error).mayHaveApplied).toBe(true);
  });

  test('a createFetch over another knows of the redirect', async () => {
    const { url, requests } = await serve([303, { location: await closedUrl() }]);
    const error = await rejection(quickFetch({ fetch: createFetch({ maxAttempts: 1 }) })(url, post()));
    expect([explain(error).mayHaveApplied, requests.length]).toEqual([true, 1]);
  });
});

test('a replayed 409 is final', async () => {
  const { url, requests } = await serve('drop', [409, { 'idempotent-replayed': 'true' }]);
  expect([(await quickFetch()(url, keyed)).status, requests.length]).toEqual([409, 2]);
});

test('an option of ours outside init.retry is refused', async () => {
  await expect(quickFetch()('http://127.0.0.1/', { idempotent: false })).rejects.toThrow('belongs in init.retry');
});

test('a Location in raw UTF-8 is followed', async () => {
  const { url, requests } = await serve([303, { location: Buffer.from('/é').toString('latin1') }], 200);
  await quickFetch()(url, post());
  expect(requests[1].url).toBe('/%C3%A9');
});
