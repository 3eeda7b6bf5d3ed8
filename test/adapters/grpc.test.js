import { once } from 'node:events';
import { status } from '@grpc/grpc-js';
import { explain } from 'secondwind';
import { retryInterceptor } from 'secondwind/grpc';
import { expect, test, vi } from 'vitest';
import { grpcClient, metadataOf, serveGrpc } from '../support/grpc.js';
import { rejection, virtual } from '../support/helpers.js';

const { OK, UNAVAILABLE, NOT_FOUND, DEADLINE_EXCEEDED, CANCELLED } = status;

async function setUp(answers, options, channelOptions) {
  const { port, calls } = await serveGrpc(...answers);
  const interceptor = retryInterceptor({ baseDelayMs: 1, idempotentMethods: ['Get'], ...options });
  return { calls, interceptor, ...grpcClient(port, { interceptors: [interceptor], ...channelOptions }) };
}

test.each(['Get', '/shop.Orders/Get', 'shop.Orders/*'])(
  'a method declared as %s is retried, and counts its attempts',
  async (name) => {
    const { send, calls } = await setUp([UNAVAILABLE, UNAVAILABLE, OK], { idempotentMethods: [name] });
    expect(await send('Get', { user: 'u1' })).toBe('answer');
    expect(
      calls.map(({ metadata, request }) => [
        request,
        ...metadata.get('user'),
        ...metadata.get('grpc-previous-rpc-attempts'),
      ]),
    ).toEqual([
      ['ask', 'u1'],
      ['ask', 'u1', '1'],
      ['ask', 'u1', '2'],
    ]);
  },
);

test('any other is retried only under a key', async () => {
  const { send, calls } = await setUp([UNAVAILABLE, UNAVAILABLE, OK]);
  const error = await rejection(send('Pay'));
  expect([error.code, explain(error.cause).reason]).toEqual([UNAVAILABLE, 'unsafe']);
  expect(await send('Pay', {}, { retry: { idempotencyKey: 'k' } })).toBe('answer');
  expect(calls.map(({ metadata }) => metadata.get('idempotency-key'))).toEqual([[], ['k'], ['k']]);
});

test.each([
  ['a permanent status', [NOT_FOUND, { why: 'gone' }]],
  ['a negative pushback', [UNAVAILABLE, { why: 'gone', 'grpc-retry-pushback-ms': '-1' }]],
  ['a junk pushback', [UNAVAILABLE, { why: 'gone', 'grpc-retry-pushback-ms': 'soon' }]],
  ['a wait past the deadline', [UNAVAILABLE, { why: 'gone', 'grpc-retry-pushback-ms': '20000' }]],
])('%s comes back as it is', async (_, answer) => {
  const { send, calls } = await setUp([answer, OK]);
  const error = await rejection(send('Get', {}, { deadline: new Date(Date.now() + 10_000) }));
  expect([error.code, error.details, error.metadata.get('why'), calls.length]).toEqual([answer[0], 'no', ['gone'], 1]);
});

test('a pushback is a floor', async () => {
  const { clock, options } = virtual({ onRetry: ({ delayMs }) => setImmediate(() => clock.advance(delayMs)) });
  await (await setUp([[UNAVAILABLE, { 'grpc-retry-pushback-ms': '5000' }], OK], options)).send('Get');
  expect(clock.now()).toBeGreaterThanOrEqual(5000);
});

test('no retry follows response headers, which reach the caller', async () => {
  const { client, calls } = await setUp([
    (call, reply) => reply({ code: UNAVAILABLE }, call.sendMetadata(metadataOf({ a: '1' }))),
  ]);
  const call = client.Get('ask', () => {});
  const [[headers], [{ code }]] = await Promise.all([once(call, 'metadata'), once(call, 'status')]);
  expect([headers.get('a'), code, calls.length]).toEqual([['1'], UNAVAILABLE, 1]);
  expect(call.getPeer()).toContain('127.0.0.1');
});

test('headers arrive before a slow answer', async () => {
  const { client } = await setUp([(call) => call.sendMetadata(metadataOf({ a: '1' }))]);
  expect(
    (
      await once(
        client.Get('ask', () => {}),
        'metadata',
      )
    )[0].get('a'),
  ).toEqual(['1']);
});

test('closing the client during a wait reports the last real failure', async () => {
  const { client, send, calls } = await setUp([UNAVAILABLE], { onRetry: () => client.close() });
  expect([(await rejection(send('Get'))).code, calls.length]).toEqual([UNAVAILABLE, 1]);
});

test('a message that is too large is permanent', async () => {
  const { send, calls } = await setUp([OK], {}, { 'grpc.max_receive_message_length': 1 });
  expect([explain((await rejection(send('Get'))).cause).reason, calls.length]).toEqual(['permanent', 1]);
});

test('the server learns of each timeout, and the deadline ends the call', async () => {
  const { send, calls } = await setUp(['hang'], { timeoutMs: 300, maxAttempts: 100 });
  const deadline = Date.now() + 1000;
  expect((await rejection(send('Get', {}, { deadline }))).code).toBe(DEADLINE_EXCEEDED);
  expect([calls.length > 1, calls[0].getDeadline() < deadline]).toEqual([true, true]);
});

test('a hedge wins, and its rival is cancelled', async () => {
  const { send, calls } = await setUp(['hang', OK], { hedge: { delayMs: 200 } });
  expect(await send('Get')).toBe('answer');
  await expect.poll(() => calls[0].cancelled).toBe(true);
});

test.each([['hang'], [[UNAVAILABLE, { 'grpc-retry-pushback-ms': '50000' }]]])(
  'cancel ends the call after %j',
  async (answer) => {
    const { client, calls, interceptor } = await setUp([answer]);
    const callback = vi.fn();
    const call = client.Get('ask', callback);
    await expect.poll(() => (answer === 'hang' ? calls.length : interceptor.stats().attempts)).toBe(1);
    call.cancel();
    await expect.poll(() => interceptor.stats().failures).toBe(1);
    await new Promise(setImmediate);
    expect([callback.mock.calls.map(([{ code }]) => code), calls.length]).toEqual([[CANCELLED], 1]);
  },
);

test('our own endings become statuses, and a fallback an answer', async () => {
  const { send, interceptor } = await setUp([OK]);
  interceptor.isolate();
  expect([interceptor.state, await rejection(send('Get'))]).toMatchObject([
    'open',
    { code: UNAVAILABLE, cause: { name: 'CircuitOpenError' } },
  ]);
  expect(await send('Get', {}, { retry: { fallback: () => 'stale' } })).toBe('stale');
  await expect(send('Get', {}, { retry: { retries: 1 } })).rejects.toThrow('use maxAttempts');
});

test('a stream passes through untouched', async () => {
  const { client, calls, interceptor } = await setUp([], { idempotentMethods: ['Watch'] });
  const received = [];
  const [error] = await once(
    client.Watch('ask').on('data', (item) => received.push(item)),
    'error',
  );
  expect([received, error.code, calls.length, interceptor.stats().calls]).toEqual([['one'], UNAVAILABLE, 1, 0]);
});

test.each([{}, { hedge: true }])('a message that its caller changes is sent as it was (%j)', async (options) => {
  const { client, calls } = await setUp([UNAVAILABLE, OK], options);
  const message = [65];
  const call = client.Get(message, () => {});
  message[0] = 66;
  await once(call, 'status');
  expect(calls.map(({ request }) => request)).toEqual(['A', 'A']);
});
