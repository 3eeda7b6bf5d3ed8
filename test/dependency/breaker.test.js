import { CircuitOpenError, createPolicy, explain, PermanentError, windowBudget } from 'secondwind';
import { describe, expect, test, vi } from 'vitest';
import { down, never, rejection, runScript, times, track, virtual, withStatus } from '../support/helpers.js';

function setUp(settings) {
  const { clock, options } = virtual({ maxAttempts: 1, ...settings });
  const policy = createPolicy(options);
  async function run(operation, count, gapMs) {
    for (let done = 0; done < count; done++) {
      await clock.advance(gapMs);
      await policy.run(operation).catch(() => {});
    }
  }
  return { clock, policy, run, open: () => run(down, 10, 400) };
}

describe('opening', () => {
  test('needs ten failures in a row over three seconds', async () => {
    const few = setUp();
    await few.run(down, 9, 1000);
    const brief = setUp();
    await brief.run(down, 299, 10);
    expect([few.policy.state, brief.policy.state]).toEqual(['closed', 'closed']);
    await few.run(down, 1, 1000);
    await brief.run(down, 2, 10);
    expect([few.policy.state, brief.policy.state]).toEqual(['open', 'open']);
  });

  test.each([
    ['a success resets the run', () => 1, 'closed'],
    ['a permanent failure resets it', () => Promise.reject(new PermanentError()), 'closed'],
    ['a 429 does not', () => Promise.reject(withStatus(429)), 'open'],
    ['an abort does not', () => Promise.reject(AbortSignal.abort().reason), 'open'],
  ])('%s', async (_, between, state) => {
    const { policy, run } = setUp();
    await run(down, 9, 400);
    await run(between, 5, 400);
    expect(policy.state).toBe('closed');
    await run(down, 1, 400);
    expect(policy.state).toBe(state);
  });

  test.each([
    ['by default', undefined, 'closed'],
    ['unless minFailures is set', { minFailures: 10 }, 'open'],
  ])('it needs a longer run where runs are usual, %s', async (_, breaker, state) => {
    const { policy, run, open } = setUp({ breaker });
    for (const _ of times(20, Number)) await run(down, 3, 400).then(() => run(String, 1, 400));
    await open();
    expect(policy.state).toBe(state);
    await run(down, 30, 400);
    expect(policy.state).toBe('open');
  });

  test.each([
    ["the first attempt's start by default", undefined, 'open'],
    ['the first failure with minDurationMs', { minDurationMs: 3000 }, 'closed'],
  ])('the time counts from %s', async (_, breaker, state) => {
    const { clock, policy } = setUp({ breaker });
    await clock.run(Promise.allSettled(times(10, () => policy.run(() => clock.sleep(5000).then(down)))));
    expect(policy.state).toBe(state);
  });

  test('retries do not extend the run', async () => {
    const { clock, policy } = setUp({ maxAttempts: 4, breaker: { minFailures: 2, minDurationMs: 0 } });
    await clock.run(rejection(policy.run(down)));
    expect(policy.state).toBe('closed');
  });

  test('openOn ignores a call from before a reset, and does not put a probe off', async () => {
    const { clock, policy } = setUp({ breaker: { openOn: ['attempts'], openMs: 500 }, random: () => 0.5 });
    const stale = rejection(policy.run(() => clock.sleep(10).then(down)));
    policy.reset();
    await clock.run(stale);
    expect(policy.state).toBe('closed');
    await rejection(policy.run(down));
    await clock.advance(500);
    await rejection(policy.run(down));
    expect((await rejection(policy.run(down))).retryAfterMs).toBe(750);
  });

  test('an outage still counts when shouldRetry declines to retry it', async () => {
    const { policy, open } = setUp({ shouldRetry: () => false });
    await open();
    expect(policy.state).toBe('open');
  });

  test('refuses new calls at once, with the last real failure, and is not retried', async () => {
    const { policy, open } = setUp({ name: 'db' });
    await open();
    const operation = vi.fn();
    const error = await rejection(policy.run(operation, { maxAttempts: 4 }));
    expect(error).toBeInstanceOf(CircuitOpenError);
    const { retryAfterMs } = error;
    expect(retryAfterMs).toBeGreaterThan(0);
    expect(error).toMatchObject({ policy: 'db', cause: { status: 503 } });
    expect(explain(error)).toMatchObject({
      reason: 'circuit-open',
      attempts: 0,
      mayHaveApplied: false,
      retryAfterMs,
    });
    expect([operation.mock.calls.length, policy.stats().refused]).toEqual([0, 1]);
  });

  test('fails the waiters, each with its real failure', async () => {
    const { clock, policy, open } = setUp({ budget: () => ({ onCall() {}, acquire: () => 60_000, record() {} }) });
    const own = withStatus(502);
    const waiter = track(policy.run(() => Promise.reject(own), { maxAttempts: 2 }));
    await open();
    await clock.advance(0);
    expect(waiter.error).toBe(own);
    expect(explain(own).reason).toBe('circuit-open');
  });

  test('the classic form', async () => {
    const { clock, policy, run } = setUp({ breaker: { minFailures: 5, minDurationMs: 0, openMs: 30_000 } });
    await run(down, 5, 0);
    await clock.advance(29_999);
    expect((await rejection(policy.run(() => 1))).retryAfterMs).toBe(1);
    await run(down, 1, 1);
    expect((await rejection(policy.run(() => 1))).retryAfterMs).toBe(30_000);
  });

  test.each([
    ['attempts', {}],
    ['budget', { budget: windowBudget({ minRetries: 0 }) }],
  ])('openOn %s', async (reason, settings) => {
    const { clock, policy } = setUp({ maxAttempts: 2, breaker: { openOn: [reason] }, ...settings });
    await clock.run(rejection(policy.run(down)));
    expect(policy.state).toBe('open');
  });

  test("a breaker of one's own decides when", async () => {
    const { clock, policy } = setUp({
      breaker: ({ clock }) => ({ record: (_, __, startedAt) => clock.now() - startedAt > 100 }),
    });
    await clock.advance(1000);
    await clock.run(policy.run(() => clock.sleep(50)));
    expect(policy.state).toBe('closed');
    await clock.run(policy.run(() => clock.sleep(150)));
    await expect(policy.run(() => 1)).rejects.toThrow(CircuitOpenError);
  });
});

describe('probing', () => {
  test('with openMs, half-open admits one probe and refuses the rest, and a good one closes', async () => {
    const states = [];
    const { clock, policy, open } = setUp({
      breaker: { openMs: 500 },
      onEvent: ({ state }) => state && states.push(state),
    });
    await open();
    await clock.advance(500);
    const results = await clock.run(Promise.allSettled(times(5, () => policy.run(() => clock.sleep(10)))));
    expect(results.map(({ status }) => status)).toEqual(['fulfilled', ...times(4, () => 'rejected')]);
    expect(states).toEqual(['open', 'half-open', 'closed']);
  });

  test.each([
    ['follow a good one', String, times(5, () => 'ok'), [0, 10, 10, 10, 10]],
    ['are refused after a bad one', down, ['Error', ...times(4, () => 'CircuitOpenError')], [0]],
  ])('by default, calls wait for the probe that is under way, and %s', async (_, end, outcomes, starts) => {
    const { clock, policy, open } = setUp();
    await open();
    await clock.advance(800);
    const from = clock.now();
    const startedAt = [];
    const operation = () => clock.sleep(10, void startedAt.push(clock.now() - from)).then(end);
    const calls = times(5, () =>
      policy.run(operation).then(
        () => 'ok',
        ({ name }) => name,
      ),
    );
    expect([await clock.run(Promise.all(calls)), startedAt]).toEqual([outcomes, starts]);
  });

  test('a call waits only briefly for a probe that hangs', async () => {
    const { clock, policy, open } = setUp();
    await open();
    await clock.advance(800);
    policy.run(never);
    const waiter = track(policy.run(String));
    await clock.advance(1500);
    expect(waiter.error).toBeInstanceOf(CircuitOpenError);
  });

  test.each([
    ["a thirtieth of the outage's age", 10, 30_000, 1000],
    ['at most 2 s', 10, 90_000, 2000],
    ['at least two calls', 450, 9000, 900],
  ])('by default the wait is %s', async (_, gapMs, ageMs, expectedMs) => {
    const { clock, policy } = setUp({ random: () => 1 });
    const sentAt = [];
    while (clock.now() < ageMs) {
      policy.run(() => sentAt.push(clock.now()) && down()).catch(() => {});
      await clock.advance(gapMs);
    }
    expect((sentAt.at(-1) - sentAt.at(-2)) / expectedMs).toBeCloseTo(0.98, 1);
  });

  test.each([{ openMs: 500 }, { maxOpenMs: 2000 }])(
    'with %o, the wait doubles with jitter up to 2 s',
    async (breaker) => {
      const { clock, policy, open } = setUp({ breaker, random: () => 0.5 });
      await open();
      const waits = [];
      for (const _ of times(4, Number)) {
        waits.push((await rejection(policy.run(down))).retryAfterMs);
        await clock.advance(waits.at(-1));
        expect((await rejection(policy.run(down, { maxAttempts: 4 }))).status).toBe(503);
      }
      expect(waits).toEqual([500, 750, 1500, 1500]);
    },
  );

  test('an aborted probe frees its place', async () => {
    const { clock, policy, open } = setUp();
    await open();
    await clock.advance(800);
    const controller = new AbortController();
    const probe = rejection(policy.run(never, { signal: controller.signal }));
    controller.abort();
    await probe;
    expect(await policy.run(() => 'ok')).toBe('ok');
  });

  test('an overdue probe frees its place, and can still close the circuit', async () => {
    const { clock, policy, open } = setUp();
    await open();
    await clock.advance(800);
    const slow = policy.run(() => clock.sleep(3000));
    await clock.advance(2000);
    const second = vi.fn(never);
    policy.run(second);
    expect(second).toHaveBeenCalled();
    await clock.run(slow);
    expect(policy.state).toBe('closed');
  });

  test('an overdue probe that is aborted does not free the place of the next', async () => {
    const { clock, policy, open } = setUp();
    const controller = new AbortController();
    await open();
    await clock.advance(800);
    const first = rejection(policy.run(never, { signal: controller.signal }));
    await clock.advance(2000);
    policy.run(never);
    controller.abort();
    await first;
    await expect(clock.run(policy.run(String))).rejects.toThrow(CircuitOpenError);
  });

  test('a result from before a change of state changes nothing', async () => {
    const { clock, policy, open } = setUp();
    const stale = policy.run(() => clock.sleep(4100));
    await open();
    await clock.run(stale);
    expect(policy.state).toBe('open');
    await clock.advance(800);
    const probe = policy.run(() => clock.sleep(10));
    policy.isolate();
    await clock.run(probe);
    expect(policy.state).toBe('open');

    const eager = setUp({ breaker: { minFailures: 1, minDurationMs: 0 } });
    const failing = rejection(eager.policy.run(() => eager.clock.sleep(10).then(down)));
    eager.policy.reset();
    await eager.clock.run(failing);
    expect(eager.policy.state).toBe('closed');
  });
});

describe('refusing', () => {
  test('a loop that races through its work waits for the verdict', async () => {
    const { clock, policy, open } = setUp();
    await open();
    const outcomes = [];
    await clock.run(async () => {
      for (const _ of times(100, Number)) outcomes.push(await policy.run(() => 'ok').catch(() => 'refused'));
    });
    expect(outcomes.filter((outcome) => outcome === 'refused')).toHaveLength(10);
  });

  test('it refuses at once up to twice the rate of the failing calls', async () => {
    const { clock, policy, run } = setUp({ maxAttempts: 2, baseDelayMs: 0, budget: false, breaker: { openMs: 2000 } });
    await Promise.all(times(100, () => policy.run(String)));
    await clock.run(rejection(policy.run(down)));
    await run(String, 1, 5000);
    for (let count = 0; policy.state === 'closed' && count < 100; count++)
      await clock.advance(100).then(() => track(policy.run(down)));
    const refusedOf = async (count) => {
      const calls = times(count, () => track(policy.run(String)));
      await clock.advance(0);
      return calls.filter(({ error }) => error).length;
    };
    expect(await refusedOf(50)).toBeOneOf([9, 10]);
    await clock.advance(300);
    expect(await refusedOf(50)).toBeOneOf([6, 7]);
  });

  test('no more calls wait than ran at once while all was well', async () => {
    const { clock, policy, open } = setUp({ breaker: { openMs: 2000 } });
    await Promise.all(times(8, () => policy.run(String)));
    await open();
    const calls = times(50, () => track(policy.run(String)));
    await clock.advance(0);
    expect(calls.filter(({ settled }) => !settled)).toHaveLength(8);
  });

  test('a call that finds it open after its own failure does not back off', async () => {
    const onRetry = vi.fn();
    const { policy } = setUp({ maxAttempts: 4, onRetry, breaker: { minFailures: 1, minDurationMs: 0 } });
    expect([explain(await rejection(policy.run(down))).reason, onRetry.mock.calls]).toEqual(['circuit-open', []]);
  });

  test('isolate holds it open, with or without a breaker, until reset', async () => {
    const { clock, policy } = setUp({ breaker: false });
    policy.isolate();
    await clock.advance(1e7);
    expect(policy.state).toBe('open');
    expect(await rejection(policy.run(() => 1))).toMatchObject({ name: 'CircuitOpenError', retryAfterMs: undefined });
    policy.reset();
    expect(await policy.run(() => 1)).toBe(1);
  });

  test('no loop of refusals starves the event loop', async () => {
    const { stdout } = await runScript(
      `import { createPolicy } from 'secondwind';
      const policy = createPolicy();
      policy.isolate();
      setTimeout(() => policy.reset(), 1);
      let result;
      for (let tries = 0; !result && tries < 100000; tries++) result = await policy.run(() => 'ok').catch(() => {});
      console.log(result);`,
    );
    expect(stdout).toBe('ok\n');
  });
});

test('a batch with more workers than there ever were does not burn through its work', async () => {
  const { clock, policy, open } = setUp();
  await open();
  let left = 5000;
  let refused = 0;
  async function work() {
    while (left-- > 0) await policy.run(() => clock.sleep(5)).catch(() => refused++);
  }
  await clock.run(Promise.all(times(20, work)));
  expect(refused).toBeGreaterThan(0);
  expect(refused).toBeLessThan(300);
});

test('a call that keeps timing out leaves a burst that you set', async () => {
  const { clock, policy } = setUp({ maxAttempts: 4, timeoutMs: 100, budget: { burst: 100 } });
  await clock.run(rejection(policy.run(never)));
  expect(policy.stats().tokens).toBe(97);
});
