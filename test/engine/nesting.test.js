import { createPolicy, explain, retry } from 'secondwind';
import { describe, expect, test, vi } from 'vitest';
import { coded, down, never, rejection, times, virtual } from '../support/helpers.js';

const refused = () => Promise.reject(coded('ECONNREFUSED'));
const lost = () => Promise.reject(coded('ECONNRESET'));
const passOn = (error) => Promise.reject(error);

describe.each([
  ['at once', (start) => start()],
  ['after an await', (start) => Promise.resolve().then(start)],
])('an unsafe call that is made %s is not repeated by the outer one', (when, begin) => {
  async function chargesOf(charge, { inner, outer, onError = passOn } = {}) {
    const { clock, options } = virtual();
    const counted = vi.fn(charge);
    const pay = ({ signal }) =>
      begin(() => retry(counted, { ...options, idempotent: false, signal, ...inner })).catch(onError);
    await clock.run(rejection(retry(pay, { ...options, ...outer })));
    return counted.mock.calls.length;
  }

  test.each([['a string'], [undefined], [null], [504], [Symbol('lost')]])('if it rejects with %s', async (thrown) => {
    expect(await chargesOf(() => Promise.reject(thrown))).toBe(1);
  });

  test.each([
    [
      'its string becomes a cause',
      () => Promise.reject('lost'),
      { onError: (cause) => passOn(new Error('', { cause })) },
    ],
    ['it is the last of an aggregate', lost, { onError: (error) => passOn(new AggregateError([new Error(), error])) }],
    ['its deadline cuts it', never, { inner: { deadlineMs: 10 } }],
    ["the outer's timeout aborts it", never, { outer: { timeoutMs: 10 } }],
    [
      'it calls the failure permanent, and the outer does not',
      lost,
      { inner: { shouldRetry: () => false }, outer: { shouldRetry: () => true } },
    ],
  ])('if %s', async (_, charge, options) => {
    expect(await chargesOf(charge, options)).toBe(1);
  });

  test('if its string has been forgotten among ten thousand others', async () => {
    const failUnsafely = (index) => rejection(retry(() => Promise.reject(`other ${index}`), { idempotent: false }));
    const onError = (error) => Promise.all(times(10_001, failUnsafely)).then(() => passOn(error));
    expect(await chargesOf(() => Promise.reject('lost'), { onError })).toBe(1);
  });

  test.runIf(when === 'at once')('even if its error is replaced, or it is not given the signal', async () => {
    expect(await chargesOf(lost, { onError: () => passOn(new Error('payment failed')) })).toBe(1);
    expect(await chargesOf(never, { inner: { signal: undefined }, outer: { timeoutMs: 10 } })).toBe(1);
  });
});

describe('an unrelated call changes no decision', () => {
  async function outcomeOf(operation, settings, unrelated) {
    const { clock, options } = virtual(settings);
    const running = retry(operation(options), options).catch((error) => explain(error)?.reason ?? error);
    unrelated?.(options);
    return clock.run(running);
  }
  const refusedOnce = () => vi.fn().mockImplementationOnce(refused).mockReturnValue('ok');

  test.each([
    ['is known to be the first step', (start) => start(), 'ok'],
    ['may have followed another', (start) => Promise.resolve().then(start), 'unsafe'],
  ])('about an inner call that was not applied, and %s', async (_, begin, expected) => {
    for (const unrelated of [undefined, () => retry(() => 'someone else')]) {
      const send = refusedOnce();
      const operation = () => () => begin(() => retry(send, { maxAttempts: 1 }));
      expect(await outcomeOf(operation, { idempotent: false }, unrelated)).toBe(expected);
    }
  });

  test('that is safe and fails with an equal string, or is unsafe and began earlier', async () => {
    const { clock, options } = virtual();
    const failAfter = (ms) => () => clock.sleep(ms).then(() => passOn('timeout'));
    const earlier = rejection(retry(failAfter(5), { ...options, idempotent: false }));
    const ours = retry(({ attempt }) => attempt > 1 || failAfter(10)(), options);
    const later = rejection(retry(failAfter(0), { ...options, baseDelayMs: 0 }));
    expect(await clock.run(Promise.all([earlier, ours, later]))).toEqual(['timeout', true, 'timeout']);
  });
});

describe('safeToRepeat', () => {
  test.each([
    [true, 'attempts', down, {}],
    [true, 'attempts', refused, { idempotent: false }],
    [true, 'attempts', down, { idempotencyKey: 'mine' }],
    [false, 'attempts', ({ idempotencyKey }) => down(idempotencyKey), {}],
    [false, 'unsafe', lost, { idempotent: false }],
    [false, 'deadline', never, { idempotent: false, deadlineMs: 10 }],
    [false, 'permanent', lost, { idempotent: false, shouldRetry: () => false }],
  ])('is %s for a call that ends with %s', async (safeToRepeat, reason, operation, settings) => {
    const { clock, options } = virtual(settings);
    expect(explain(await clock.run(rejection(retry(operation, options))))).toMatchObject({ reason, safeToRepeat });
  });
});

test.each([
  ['the circuit has opened', lost, { breaker: { minFailures: 1, minDurationMs: 0 } }, 'circuit-open'],
  ['the backoff does not fit', lost, { deadlineMs: 100 }, 'deadline'],
  [
    'the server asks for too long a wait',
    () => passOn({ status: 503, headers: { 'retry-after': '999' } }),
    {},
    'retry-after',
  ],
])('reconcile is asked although %s', async (_, operation, settings, limit) => {
  const outcomes = [];
  for (const answer of [{ applied: true, value: 'receipt' }, undefined, { applied: false }]) {
    const { clock, options } = virtual({ idempotent: false, jitter: 'none', reconcile: () => answer, ...settings });
    outcomes.push(
      await clock.run(
        createPolicy(options)
          .run(operation)
          .catch((error) => explain(error).reason),
      ),
    );
  }
  expect(outcomes).toEqual(['receipt', 'unsafe', limit]);
});

describe('an unsafe call that is seen to start is not repeated', () => {
  async function chargesOf(charge, run) {
    const { clock, options } = virtual();
    const counted = vi.fn(() => charge(clock));
    const pay = (more) => retry(counted, { ...options, idempotent: false, ...more });
    await clock.run(
      run(pay, options)
        .catch(() => {})
        .then(() => clock.sleep(600_000)),
    );
    return counted.mock.calls.length;
  }
  const slow = (clock) => clock.sleep(1000);

  test.each([true, false])('from two layers up (signals passed on: %s)', async (passes) => {
    const only = (signal) => (passes ? { signal } : {});
    const run = (pay, options) =>
      retry(({ signal }) => retry(({ signal }) => pay(only(signal)), { ...options, ...only(signal) }), {
        ...options,
        timeoutMs: 60,
      });
    expect(await chargesOf(slow, run)).toBe(1);
  });

  test('if shouldRetry has ended it, and its failure is replaced', async () => {
    const run = (pay, options) => retry(() => pay({ shouldRetry: () => false }).catch(lost), options);
    expect(await chargesOf(lost, run)).toBe(1);
  });

  test('by a hedge', async () => {
    const run = (pay, options) =>
      createPolicy({ ...options, hedge: { delayMs: 30 } }).run(({ signal }) => pay({ signal }));
    expect(await chargesOf(slow, run)).toBe(1);
  });

  test('while it waits, since it will run later', async () => {
    let calls = 0;
    const run = (pay, options) => retry(() => pay({ backoff: () => 5000 }), { ...options, timeoutMs: 20 });
    expect(await chargesOf(() => (calls++ ? 'paid' : refused()), run)).toBe(2);
  });
});
