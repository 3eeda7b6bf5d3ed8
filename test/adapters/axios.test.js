import { text } from 'node:stream/consumers';
import axios from 'axios';
import { explain } from 'secondwind';
import { attachRetry } from 'secondwind/axios';
import { expect, test, vi } from 'vitest';
import { rejection } from '../support/helpers.js';
import { closedUrl, serve } from '../support/server.js';

function client(defaults, options) {
  const instance = axios.create({ proxy: false, ...defaults });
  attachRetry(instance, { baseDelayMs: 1, ...options });
  return instance;
}

test.each(['http', 'fetch'])(
  'interceptors run once a call, and the payload is serialised once (%s)',
  async (adapter) => {
    const { url, requests } = await serve(503, 'drop', [200, { 'content-type': 'application/json' }, '{"id":1}']);
    const api = client({ baseURL: `${url}/v1/`, adapter });
    const [before, after, toJSON] = [vi.fn((config) => config), vi.fn((response) => response), vi.fn(() => ({ a: 1 }))];
    api.interceptors.request.use(before);
    api.interceptors.response.use(after, after);
    const { data } = await api.put('/items', Object.create({ toJSON }), {
      params: { q: 'x' },
      headers: { 'content-type': 'application/json' },
    });
    expect([data, ...[before, after, toJSON].map(({ mock }) => mock.calls.length)]).toEqual([{ id: 1 }, 1, 1, 1]);
    expect(requests.map((request) => `${request.url} ${request.body}`)).toEqual(Array(3).fill('/v1/items?q=x {"a":1}'));
  },
);

test("gives up with axios's own error, whose config can be sent again", async () => {
  const { url } = await serve([503, { 'content-type': 'application/json' }, '{"why":"busy"}'], 'hang', 200);
  const api = client({}, { maxAttempts: 1, timeoutMs: 200 });
  const error = await rejection(api.get(url));
  expect([axios.isAxiosError(error), error.response.data, explain(error).reason]).toEqual([
    true,
    { why: 'busy' },
    'attempts',
  ]);
  expect((await api({ ...error.config, retry: { maxAttempts: 2 } })).status).toBe(200);
});

test('validateStatus decides what resolves, and a status that it refuses is not retried for that', async () => {
  const { url, requests } = await serve(404, 202);
  expect((await client().get(url, { validateStatus: (status) => status < 500 })).status).toBe(404);
  const error = await rejection(client().get(url, { validateStatus: (status) => status === 200 }));
  expect([error.status, requests.length]).toEqual([202, 2]);
});

test("axios's own timeout bounds each attempt, and a body that is cut is retried", async () => {
  const { url } = await serve('hang', (_, res) => res.write('a', () => res.destroy()), 200);
  expect((await client({ timeout: 300 }).get(url)).data).toBe('body 200');
});

test('what axios itself refuses is permanent', async () => {
  const { url } = await serve(200);
  for (const config of [{ url, maxContentLength: 1 }, { url: 'ftp://127.0.0.1/' }, { url: 'nothing' }]) {
    expect(explain(await rejection(client()(config)))).toMatchObject({ reason: 'permanent', attempts: 1 });
  }
});

test('over fetch, which may hide a redirect, a refused POST is not resent', async () => {
  expect(explain(await rejection(client({ adapter: 'fetch' }).post(await closedUrl(), 'pay'))).reason).toBe('unsafe');
});

test.each([['http'], ['fetch'], ['fetch', 5000]])(
  'a discarded stream is closed, and the last is left to read (%s)',
  async (adapter, timeoutMs) => {
    const { url, requests } = await serve((_, res) => res.writeHead(503).write('a'), 503);
    const { response } = await rejection(client({ adapter }, { timeoutMs }).get(url, { responseType: 'stream' }));
    expect(await text(response.data)).toBe('body 503');
    await expect.poll(() => requests[0].socket.destroyed).toBe(true);
  },
);

test('a cancel token ends a wait', async () => {
  const { url } = await serve([503, { 'retry-after': '50' }]);
  const { token, cancel } = axios.CancelToken.source();
  expect(
    axios.isCancel(await rejection(client({}, { onRetry: () => cancel() }).get(url, { cancelToken: token }))),
  ).toBe(true);
});

test('attaching again replaces the options', async () => {
  const { url, requests } = await serve(503);
  const child = client().create();
  attachRetry(child, { maxAttempts: 2, baseDelayMs: 1 });
  await rejection(child.get(url));
  expect(requests).toHaveLength(2);
});
