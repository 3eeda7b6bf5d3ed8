import { createFetch, explain, retry } from 'secondwind';
import { describe, expect, test } from 'vitest';
import { rejection } from '../support/helpers.js';
import { closedUrl, serve } from '../support/server.js';

const quickFetch = (options) => createFetch({ baseDelayMs: 1, ...options });
const post = (fields) => ({ method: 'POST', body: 'pay', ...fields });

describe('redirects', () => {
  test('a refusal by the same origin proves nothing', async () => {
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

test('an option of ours outside init.retry is refused', async () => {
  await expect(quickFetch()('http://127.0.0.1/', { idempotent: false })).rejects.toThrow('belongs in init.retry');
});

test('a Location in raw UTF-8 is followed', async () => {
  const { url, requests } = await serve([303, { location: Buffer.from('/é').toString('latin1') }], 200);
  await quickFetch()(url, post());
  expect(requests[1].url).toBe('/%C3%A9');
});

test('a key that only reconcile has read is not added to the retry', async () => {
  const { url, requests } = await serve('drop', 200);
  await quickFetch({ reconcile: ({ idempotencyKey }) => idempotencyKey && { applied: false } })(url, post());
  expect(requests.map(({ headers }) => headers['idempotency-key'])).toEqual([undefined, undefined]);
});
