import { once } from 'node:events';
import { createServer } from 'node:http';
import { gzipSync } from 'node:zlib';
import { createFetch } from 'secondwind';
import { retryInterceptor } from 'secondwind/undici';
import { Agent, fetch, interceptors, MockAgent, Pool, request, upgrade } from 'undici';
import { expect, onTestFinished, test } from 'vitest';
import { rejection } from '../support/helpers.js';
import { closedUrl, listen, serve } from '../support/server.js';

function composed(...chain) {
  const agent = new Agent();
  onTestFinished(() => agent.destroy());
  return agent.compose(chain.map((link) => link ?? retryInterceptor({ baseDelayMs: 1 })));
}

test('passes on early hints, repeated headers, a long body and trailers', async () => {
  const body = Buffer.alloc(5e6, 'ab');
  const { url } = await serve(503, (_, res) => {
    res.writeEarlyHints({ link: '</a>; rel=preload' });
    res.writeHead(200, { 'set-cookie': ['a=1', 'b=2'] }).write(body);
    res.addTrailers({ sum: '7' });
    res.end();
  });
  const hints = [];
  const response = await request(url, {
    dispatcher: composed(null),
    onInfo: ({ statusCode }) => hints.push(statusCode),
  });
  expect(body.equals(Buffer.from(await response.body.arrayBuffer()))).toBe(true);
  expect([hints, response.headers['set-cookie'], response.trailers.sum]).toEqual([[103], ['a=1', 'b=2'], '7']);
});

test('a body that is cut, or aborted, fails its reader', async () => {
  const { url, requests } = await serve((_, res) => res.write('a'));
  const [dispatcher, controller] = [composed(null), new AbortController()];
  const [cut, aborted] = [
    await fetch(url, { dispatcher }),
    await fetch(url, { dispatcher, signal: controller.signal }),
  ];
  requests[0].socket.destroy();
  await expect(cut.text()).rejects.toThrow('terminated');
  controller.abort();
  await expect(aborted.text()).rejects.toThrow('aborted');
  await expect.poll(() => requests[1].socket.destroyed).toBe(true);
});

test('a createFetch above it does not retry again', async () => {
  const { url, requests } = await serve(503);
  await createFetch({ fetch })(url, { dispatcher: composed(null) });
  expect(requests).toHaveLength(4);
});

test.each([
  ['beneath', () => composed(interceptors.redirect({ maxRedirections: 1 }), null)],
  ['above', () => composed(null, interceptors.redirect({ maxRedirections: 1 }))],
])("with undici's redirects %s it, a POST is not resent after its redirect is refused", async (_, dispatcher) => {
  const { url, requests } = await serve([303, { location: await closedUrl() }]);
  await rejection(request(url, { dispatcher: dispatcher(), method: 'POST', body: 'pay' }));
  expect(requests).toHaveLength(1);
});

test.each([
  [['Idempotency-Key', 'k', 'a', '1', 'a', '2']],
  [
    new Map([
      ['idempotency-key', 'k'],
      ['a', ['1', '2']],
    ]),
  ],
])('reads the key in %j', async (headers) => {
  const { url, requests } = await serve(503, 200);
  await request(url, { dispatcher: composed(null), method: 'POST', headers });
  expect(requests[1].headers).toMatchObject({ 'idempotency-key': 'k', a: '1, 2' });
});

test("works on a Pool, and heeds undici's `idempotent`", async () => {
  const { url, requests } = await serve(503, 200, 503);
  const pool = new Pool(url).compose(retryInterceptor({ baseDelayMs: 1 }));
  onTestFinished(() => pool.destroy());
  expect((await pool.request({ path: '/a', method: 'POST', idempotent: true })).statusCode).toBe(200);
  expect([(await pool.request({ path: '/a', method: 'PUT', idempotent: false })).statusCode, requests.length]).toEqual([
    503, 3,
  ]);
});

test('works on a MockAgent', async () => {
  const agent = new MockAgent();
  agent.disableNetConnect();
  for (const status of [503, 200]) agent.get('http://127.0.0.1').intercept({ path: '/' }).reply(status, `${status}`);
  const dispatcher = agent.compose(retryInterceptor({ baseDelayMs: 1 }));
  expect(await (await fetch('http://127.0.0.1/', { dispatcher })).text()).toBe('200');
});

test('an upgrade passes through', async () => {
  const server = createServer().on('upgrade', (_, socket) =>
    socket.end('HTTP/1.1 101 OK\r\nconnection: upgrade\r\nupgrade: x\r\n\r\nhi'),
  );
  const { socket } = await upgrade((await listen(server)).url, { dispatcher: composed(null), protocol: 'x' });
  expect(`${(await once(socket, 'data'))[0]}`).toBe('hi');
});

test('a fallback may be a compressed response from elsewhere', async () => {
  const [{ url }, mirror] = [await serve(503), await serve([200, { 'content-encoding': 'gzip' }, gzipSync('stale')])];
  const dispatcher = composed(retryInterceptor({ maxAttempts: 1, fallback: () => fetch(mirror.url) }));
  expect(await (await fetch(url, { dispatcher })).text()).toBe('stale');
});
