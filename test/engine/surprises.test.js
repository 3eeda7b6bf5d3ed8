import { createPolicy, explain, retry } from 'secondwind';
import { expect, test } from 'vitest';
import { coded, rejection, virtual } from '../support/helpers.js';

const lost = () => Promise.reject(coded('ECONNRESET'));

test.each([
  ['onRetry', (abort) => ({ onRetry: abort })],
  ['onEvent', (abort) => ({ onEvent: ({ type }) => type === 'retry' && abort() })],
  ['backoff', (abort) => ({ backoff: () => abort() ?? 5 })],
])('an abort from inside %s ends the call', async (_, hooks) => {
  const { clock, options } = virtual();
  const controller = new AbortController();
  const abort = () => controller.abort('enough');
  expect(await clock.run(rejection(retry(lost, { ...options, signal: controller.signal, ...hooks(abort) })))).toBe(
    'enough',
  );
});

test.each([undefined, { delayMs: 10 }])(
  'a failure that cannot be inspected ends the call and frees its place (hedge: %j)',
  async (hedge) => {
    const { clock, options } = virtual();
    const policy = createPolicy({ ...options, hedge, maxConcurrent: 1, deadlineMs: 60_000 });
    const { proxy, revoke } = Proxy.revocable({}, {});
    revoke();
    expect(await clock.run(rejection(policy.run(() => Promise.reject(proxy))))).toBeInstanceOf(TypeError);
    expect(await clock.run(policy.run(() => 'served'))).toBe('served');
  },
);

test('an async backoff that rejects gives one error, and no unhandled rejection', async () => {
  expect(await rejection(retry(lost, { backoff: lost }))).toBeInstanceOf(TypeError);
});

test('an answer from reconcile that is neither true nor false leaves the outcome unknown', async () => {
  const { clock, options } = virtual();
  const reconcile = () => ({ applied: 'false' });
  expect(explain(await clock.run(rejection(retry(lost, { ...options, idempotent: false, reconcile })))).reason).toBe(
    'unsafe',
  );
});
