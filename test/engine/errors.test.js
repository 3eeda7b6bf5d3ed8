import { createRequire } from 'node:module';
import * as secondwind from 'secondwind';
import { createFetch, createPolicy, explain, isTransient, PermanentError, retry, windowBudget } from 'secondwind';
import { describe, expect, test, vi } from 'vitest';
import { coded, down, never, rejection, virtual, withStatus } from '../support/helpers.js';

const quick = { baseDelayMs: 0 };

async function attemptsOf(operation, settings) {
  const { clock, options } = virtual(settings);
  const counted = vi.fn(operation);
  const outcome = await clock.run(retry(counted, options).catch((error) => error));
  return { attempts: counted.mock.calls.length, outcome, reason: explain(outcome)?.reason };
}

describe('failures', () => {
  test.each([[Object.freeze(new Error('frozen'))], ['text'], [undefined], [null], [0], [{}]])(
    '%s comes back unchanged',
    async (thrown) => {
      const sync = () => {
        throw thrown;
      };
      for (const operation of [sync, async () => sync()]) {
        expect(await rejection(retry(operation, quick))).toBe(thrown);
        expect(await rejection(retry(operation, { ...quick, timeoutMs: 1000 }))).toBe(thrown);
      }
    },
  );

  test.each([
    ['TimeoutError', () => retry(never, { timeoutMs: 1, maxAttempts: 1 })],
    ['TimeoutError', () => retry(never, { timeoutMs: 1, ...quick })],
    ['DeadlineError', () => retry(never, { deadlineMs: 5 })],
    ['DeadlineError', () => createFetch({ fetch: never })('http://127.0.0.1/', { retry: { deadlineMs: 5 } })],
    ['CircuitOpenError', (policy = createPolicy()) => policy.isolate() ?? policy.run(never)],
  ])("the stack of a %s shows the caller's frame", async (name, start) => {
    async function callerOfInterest() {
      await start();
    }
    const error = await rejection(callerOfInterest());
    expect(error.name).toBe(name);
    expect(error.stack).toContain('callerOfInterest');
  });

  test('a PermanentError, or a subclass with its own code, is not retried', async () => {
    class Declined extends PermanentError {
      code = 'declined';
    }
    expect(await attemptsOf(() => Promise.reject(new Declined()))).toMatchObject({ attempts: 1, reason: 'permanent' });
    expect([new Declined() instanceof PermanentError, new PermanentError() instanceof Declined]).toEqual([true, false]);
  });

  test('an unrecognised error is retried unless shouldRetry narrows', async () => {
    const operation = () => Promise.reject(new Error('?'));
    expect((await attemptsOf(operation)).attempts).toBe(4);
    expect((await attemptsOf(operation, { shouldRetry: ({ error }) => isTransient(error) })).attempts).toBe(1);
  });

  test('history holds the last ten attempts', async () => {
    const { history, attempts } = explain((await attemptsOf(down, { maxAttempts: 50 })).outcome);
    expect([attempts, history.length, history[0].attempt, history[9].status]).toEqual([50, 10, 41, 503]);
  });

  test('explain knows nothing of other values', () => {
    expect([explain(new Error()), explain('text'), explain(undefined)]).toEqual([undefined, undefined, undefined]);
  });

  test("two copies of the library recognise each other's errors", async () => {
    const other = createRequire(import.meta.url)('secondwind');
    expect(other.retry).not.toBe(secondwind.retry);
    expect(await attemptsOf(() => Promise.reject(new other.PermanentError()))).toMatchObject({ attempts: 1 });
    const error = await rejection(other.retry(never, { timeoutMs: 1, maxAttempts: 1 }));
    expect([error instanceof secondwind.TimeoutError, error instanceof secondwind.DeadlineError]).toEqual([
      true,
      false,
    ]);
    expect(explain(error).reason).toBe('attempts');
    expect(
      (await rejection(retry(() => other.retry(down, quick), quick).catch((e) => Promise.reject(explain(e))))).reason,
    ).toBe('already-retried');
  });
});

describe('options', () => {
  const numeric = ['maxAttempts', 'baseDelayMs', 'factor', 'maxDelayMs', 'timeoutMs', 'deadlineMs', 'maxRetryAfterMs'];

  test.each(numeric)('%s refuses NaN, a negative number, null and a string, and takes undefined', async (name) => {
    for (const value of [Number.NaN, -1, '5', null]) {
      expect(() => retry(down, { [name]: value })).toThrow(`${name} must be`);
      expect(() => createPolicy({ [name]: value })).toThrow(`${name} must be`);
    }
    expect((await attemptsOf(down, { [name]: undefined })).attempts).toBe(4);
  });

  test.each([
    [() => retry(down, { retries: 3 }), /retries: use maxAttempts, which counts the first try/],
    [() => retry(down, { timeout: 3 }), /unknown option timeout: .*timeoutMs/],
    [() => retry(down, { budget: false }), /unknown option budget/],
    [() => retry(down, 3), /options must be an object/],
    [() => retry(Promise.resolve()), /operation must be a function/],
    [() => retry(down, { maxAttempts: 1.5 }), /whole number/],
    [() => retry(down, { jitter: true }), /jitter must be one of full/],
    [() => retry(down, { signal: new AbortController() }), /signal must be an AbortSignal/],
    [() => createPolicy({ idempotencyKey: 'k' }), /idempotencyKey must be set for each call/],
    [() => createPolicy().wrap(down, { idempotencyKey: 'k' }), /idempotencyKey must be set for each call/],
    [() => createPolicy().run(down, { breaker: false }), /unknown option breaker/],
    [() => createPolicy({ budget: { ratoi: 1 } }), /budget.ratoi: use one of burst, ratio/],
    [() => createPolicy({ breaker: { openOn: ['never'] } }), /breaker.openOn must be an array/],
    [() => windowBudget({ windowMs: 0 }), /windowMs must be/],
    [() => createFetch({ autoKey: true }), /autoKey/],
    [() => createFetch({ autoKey: { origins: ['api.example.com'] } }), /autoKey.origins must be .*HTTP URL/],
  ])('%s throws', (use, message) => {
    expect(use).toThrow(message);
  });

  test('a call overrides its policy, for itself alone', async () => {
    const policy = createPolicy({ ...quick, maxAttempts: 2 });
    expect(explain(await rejection(policy.run(down, { maxAttempts: 3 }))).attempts).toBe(3);
    expect(explain(await rejection(policy.run(down))).attempts).toBe(2);
  });

  test('wrap keeps arguments and this', async () => {
    let calls = 0;
    const account = {
      balance: 5,
      add: createPolicy(quick).wrap(function (a, b) {
        return calls++ ? this.balance + a + b : down();
      }),
    };
    expect(await account.add(1, 2)).toBe(8);
  });
});

describe('hooks', () => {
  test('an async predicate is awaited, and the limits hold whatever it answers', async () => {
    expect(await attemptsOf(down, { shouldRetry: async () => false })).toMatchObject({
      attempts: 1,
      reason: 'permanent',
    });
    expect(await attemptsOf(() => Promise.reject(withStatus(404)), { shouldRetry: async () => true })).toMatchObject({
      attempts: 4,
    });
    expect(await attemptsOf(down, { shouldRetry: () => true, idempotent: false })).toMatchObject({
      attempts: 1,
      reason: 'unsafe',
    });
    expect(await attemptsOf(down, { shouldRetry: () => ({ afterMs: 1e6 }) })).toMatchObject({ reason: 'retry-after' });
    expect(await attemptsOf(down, { shouldRetry: never, deadlineMs: 50 })).toMatchObject({ reason: 'deadline' });
  });

  test('isFailure retries a value, and the last one is returned', async () => {
    expect(await attemptsOf(({ attempt }) => attempt, { isFailure: async (value) => value < 3 })).toMatchObject({
      outcome: 3,
    });
    expect(await attemptsOf(() => ({ ready: false }), { isFailure: ({ ready }) => !ready })).toEqual({
      attempts: 4,
      outcome: { ready: false },
      reason: 'attempts',
    });
  });

  test.each(['shouldRetry', 'isFailure', 'backoff'])('a throwing %s ends the call with its error', async (hook) => {
    const bug = new Error('bug');
    const throwing = () => {
      throw bug;
    };
    const status = hook === 'isFailure' ? 200 : 503;
    expect(await attemptsOf(() => new Response(null, { status }), { [hook]: throwing })).toMatchObject({
      attempts: 1,
      outcome: bug,
    });
    expect(explain(bug).mayHaveApplied).toBe(true);
  });

  test.each([down, async () => down()])('an observer that throws changes nothing', async (observer) => {
    const policy = createPolicy({ ...quick, onRetry: observer, onEvent: observer });
    expect(await policy.run(({ attempt }) => (attempt < 2 ? down() : 'ok'))).toBe('ok');
    policy.isolate();
    policy.reset();
    expect(policy.stats()).toMatchObject({
      state: 'closed',
      tokens: 10,
      calls: 1,
      successes: 1,
      attempts: 2,
      retries: 1,
    });
  });

  test('onEvent hears the whole call', async () => {
    const events = [];
    await attemptsOf(({ attempt }) => attempt > 1 || down(), {
      name: 'db',
      jitter: 'none',
      onEvent: (event) => events.push(event),
    });
    expect(events).toMatchObject([
      { type: 'attempt', attempt: 1, policy: 'db' },
      { type: 'failure', attempt: 1, status: 503 },
      { type: 'retry', delayMs: 500 },
      { type: 'attempt', attempt: 2 },
      { type: 'success', attempts: 2, durationMs: 500 },
    ]);
  });
});

describe('a call that is not idempotent', () => {
  const lost = () => Promise.reject(coded('ECONNRESET'));

  test('is retried only while nothing can have been applied', async () => {
    const result = await attemptsOf(({ attempt }) => (attempt < 3 ? Promise.reject(coded('ECONNREFUSED')) : lost()), {
      idempotent: false,
    });
    expect(result).toMatchObject({ attempts: 3, reason: 'unsafe' });
    expect(explain(result.outcome).mayHaveApplied).toBe(true);
  });

  test('mayHaveApplied is true if any attempt may have', async () => {
    const { outcome } = await attemptsOf(({ attempt }) =>
      attempt < 2 ? lost() : Promise.reject(coded('ECONNREFUSED')),
    );
    expect(explain(outcome).mayHaveApplied).toBe(true);
  });

  test.each([
    ['applied', () => ({ applied: true, value: 'receipt' }), { attempts: 1, outcome: 'receipt' }],
    ['not applied', async () => ({ applied: false }), { attempts: 4, reason: 'attempts' }],
    ['unknown', () => undefined, { attempts: 1, reason: 'unsafe' }],
    ['malformed', () => ({}), { attempts: 1, reason: 'unsafe' }],
    ['throws', down, { attempts: 1, reason: 'unsafe', outcome: { code: 'ECONNRESET' } }],
    ['hangs', never, { attempts: 1, reason: 'unsafe' }],
  ])('reconcile: %s', async (_, reconcile, expected) => {
    expect(await attemptsOf(lost, { idempotent: false, timeoutMs: 100, reconcile })).toMatchObject(expected);
  });

  test("reconcile is asked after the backoff, with the call's key, even after the last attempt", async () => {
    const { clock, options } = virtual({ idempotent: false, jitter: 'none', maxAttempts: 1 });
    const reconcile = ({ idempotencyKey, lastError }) => ({
      applied: true,
      value: [clock.now(), idempotencyKey, lastError.code],
    });
    expect(await clock.run(retry(lost, { ...options, reconcile, idempotencyKey: 'k' }))).toEqual([
      500,
      'k',
      'ECONNRESET',
    ]);
  });

  test('the default key is a UUID that lasts for one call', async () => {
    const keys = [];
    for (const _ of [1, 2]) await attemptsOf(({ idempotencyKey }) => down(keys.push(idempotencyKey)));
    expect(new Set(keys).size).toBe(2);
    expect(keys[0]).toMatch(/^[\da-f-]{36}$/);
  });
});

describe('nested calls', () => {
  const wrapIn = (make) => (error) => Promise.reject(make(error));

  test.each([
    ['as it is', wrapIn((error) => error)],
    ['as a cause', wrapIn((cause) => new Error('wrapped', { cause }))],
    ['in an aggregate', wrapIn((error) => new AggregateError([error]))],
  ])('a failure passed on %s is retried at one layer', async (_, passOn) => {
    const inner = vi.fn(down);
    const middle = () => retry(() => retry(inner, quick).catch(passOn), quick);
    const error = await rejection(retry(middle, { ...quick, shouldRetry: () => true }));
    expect([inner.mock.calls.length, explain(error).reason]).toEqual([4, 'already-retried']);
  });

  test('an inner call that tries once leaves the retries to the outer', async () => {
    expect(await attemptsOf(() => retry(down, { maxAttempts: 1 }))).toMatchObject({ attempts: 4 });
  });

  test('an unsafe inner call is not repeated by the outer', async () => {
    expect(await attemptsOf(() => retry(down, { idempotent: false, maxAttempts: 1 }))).toMatchObject({ attempts: 1 });
  });

  test('an error object that an earlier call gave up on is retried afresh', async () => {
    const shared = withStatus(503);
    for (const _ of [1, 2]) expect((await attemptsOf(() => Promise.reject(shared))).attempts).toBe(4);
  });

  test("an inner call aborted by the outer's timeout does not speak for it", async () => {
    expect(await attemptsOf(({ signal }) => retry(never, { signal }), { timeoutMs: 10 })).toMatchObject({
      attempts: 4,
      reason: 'attempts',
    });
  });

  test('an already-retried failure counts for the breaker', async () => {
    const policy = createPolicy({ breaker: { minFailures: 1, minDurationMs: 0 } });
    await rejection(policy.run(() => retry(down, quick)));
    expect(policy.state).toBe('open');
  });
});

describe('at the edges of the decision', () => {
  const reasonAfter = async (failure, settings) => {
    const { clock, options } = virtual({ jitter: 'none', maxAttempts: 2, ...settings });
    const { reason, attempts } = explain(await clock.run(rejection(retry(() => Promise.reject(failure), options))));
    return [reason, attempts, clock.now()];
  };

  test("an abort that is not the caller's is final", async () => {
    expect(await reasonAfter(AbortSignal.abort().reason)).toEqual(['permanent', 1, 0]);
  });

  test('a wait of exactly maxRetryAfterMs is kept, and one of exactly the time left is not begun', async () => {
    expect(await reasonAfter(withStatus(503, { 'retry-after': '60' }))).toEqual(['attempts', 2, 60_000]);
    expect(await reasonAfter(withStatus(503), { deadlineMs: 500 })).toEqual(['deadline', 1, 0]);
  });

  test('what onRetry throws is told to onEvent', async () => {
    const onEvent = vi.fn();
    await reasonAfter(withStatus(503), { onEvent, onRetry: () => Promise.reject('oops') });
    expect(onEvent).toHaveBeenCalledWith({ type: 'hook-error', error: 'oops', policy: undefined });
  });
});
