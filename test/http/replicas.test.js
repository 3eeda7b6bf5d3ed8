import { createFetch } from 'secondwind';
import { expect, test } from 'vitest';
import { times } from '../support/helpers.js';
import { closedUrl, serve } from '../support/server.js';

const keyed = { method: 'POST', headers: { 'idempotency-key': 'k' } };
const slowly = (_, res) => setTimeout(() => res.end(), 80);

test("a hedge wins over a hanging request, whose socket is closed, and the winner's body is readable", async () => {
  const { url, requests } = await serve('hang', 200);
  expect(await (await createFetch({ hedge: { delayMs: 20 } })(url)).text()).toBe('body 200');
  await expect.poll(() => requests[0].socket.destroyed).toBe(true);
});

test.each([
  [{ method: 'QUERY' }, 2],
  [{ method: 'PUT' }, 1],
  [{ method: 'PUT', retry: { hedge: true } }, 2],
  [keyed, 1],
  [{ ...keyed, retry: { hedge: true } }, 2],
  [{ method: 'POST', retry: { hedge: true } }, 1],
])('%j is sent %d times', async (init, count) => {
  let sent = 0;
  const { url } = await serve(slowly);
  await createFetch({ hedge: { delayMs: 0 }, fetch: (...args) => ++sent && fetch(...args) })(url, init);
  expect(sent).toBe(count);
});

test("a keyed hedge's 409 means that its rival is running, and does not end the call", async () => {
  const { url } = await serve((req) => setTimeout(() => req.socket.destroy(), 200), 409, 200);
  const response = await createFetch({ hedge: { delayMs: 50 }, baseDelayMs: 1 })(url, {
    ...keyed,
    retry: { hedge: true },
  });
  expect(response.status).toBe(200);
});

test("relative URLs and the targets' own fail over, and a third party's is left alone", async () => {
  const [dead, live, other] = [await closedUrl(), await serve(200), await serve(200)];
  const fetch = createFetch({ targets: [`${dead.toUpperCase()}/`, new URL(live.url)], prefer: 'first' });
  await fetch('/a?b=1');
  await fetch(`${dead}//c`, { method: 'POST', body: 'once' });
  await fetch(new Request(`${dead}/d`, { method: 'PUT', body: 'put' }));
  await fetch(`${other.url}/e`);
  await expect(fetch(`//127.0.0.1:${other.port}/f`)).rejects.toThrow('Failed to parse URL');
  expect(live.requests.map(({ url, body }) => `${url} ${body}`)).toEqual(['/a?b=1 ', '//c once', '/d put']);
  expect(other.requests.map(({ url }) => url)).toEqual(['/e']);
  expect(fetch.policy(live.url).stats()).toMatchObject({ calls: 3, attempts: 6 });
});

test("a Request's stream follows it to another target", async () => {
  const [first, second] = [await serve(200), await serve(200)];
  const body = new Blob(['streamed']).stream();
  const fetch = createFetch({ targets: () => [first.url, second.url], prefer: 'first' });
  await fetch(new Request(second.url, { method: 'POST', body, duplex: 'half' }));
  expect(`${first.requests[0].body}`).toBe('streamed');
});

test('a target with a path is refused', () => {
  expect(() => createFetch({ targets: ['http://127.0.0.1/v1'] })).toThrow('a target must be an HTTP origin alone');
});

test('maxConcurrent bounds the requests to an origin', async () => {
  let open = 0;
  let most = 0;
  const { url, requests } = await serve((_, res) => {
    most = Math.max(most, ++open);
    setTimeout(() => open-- && res.end(), 5);
  });
  const fetch = createFetch({ maxConcurrent: 3 });
  expect((await Promise.all(times(30, () => fetch(url)))).every(({ ok }) => ok)).toBe(true);
  expect(requests).toHaveLength(30);
  expect(most).toBeLessThanOrEqual(3);
});
