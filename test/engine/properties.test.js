import fc from 'fast-check';
import { createPolicy, PermanentError } from 'secondwind';
import { seededRandom, virtualClock } from 'secondwind/testing';
import { expect, test } from 'vitest';
import { coded, never, withStatus } from '../support/helpers.js';

const FAILURES = {
  refused: () => coded('ECONNREFUSED'),
  lost: () => coded('ECONNRESET'),
  throttled: () => withStatus(429, { 'retry-after': '0.3' }),
  permanent: () => new PermanentError(),
};

const optional = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 2 });
const ms = (max) => fc.nat(max / 10).map((tens) => tens * 10);

const aCall = fc.record({
  startMs: ms(6000),
  steps: fc.array(
    fc.record({ outcome: fc.constantFrom('ok', 'hang', 'refused', 'lost', ...Object.keys(FAILURES)), ms: ms(300) }),
    { minLength: 1, maxLength: 5 },
  ),
  abortMs: optional(ms(3000)),
  deadlineMs: optional(ms(4000)),
  maxAttempts: fc.integer({ min: 1, max: 6 }),
  idempotent: fc.boolean(),
});

const aSchedule = fc.record({
  seed: fc.nat(),
  calls: fc.array(aCall, { minLength: 1, maxLength: 40, size: 'max' }),
  burst: fc.integer({ min: 1, max: 4 }),
  minFailures: fc.integer({ min: 1, max: 6 }),
  isolateMs: optional(ms(6000)),
  features: fc.record({
    hedge: optional(fc.record({ delayMs: ms(200), maxHedges: fc.integer({ min: 1, max: 3 }) })),
    targets: optional(fc.subarray(['a', 'b', 'c'], { minLength: 1 })),
    maxConcurrent: optional(fc.integer({ min: 1, max: 3 })),
    maxQueued: optional(fc.nat(3)),
    throttle: optional(fc.constant(true)),
  }),
});

/** Runs one call, and gives the rules that it broke. */
async function play(
  { policy, clock, features, running },
  { startMs, steps, abortMs, deadlineMs, maxAttempts, idempotent },
) {
  const broken = [];
  const controller = new AbortController();
  let attempts = 0;
  let endings = 0;
  let mayHaveApplied = false;
  await clock.sleep(startMs);
  if (abortMs !== undefined) clock.setTimer(() => controller.abort(), abortMs);

  async function operation({ signal, target }) {
    const { outcome, ms } = steps[attempts++ % steps.length];
    if (endings || controller.signal.aborted) broken.push('an attempt started after the end');
    if (clock.now() >= startMs + deadlineMs) broken.push('an attempt started past the deadline');
    if (attempts > maxAttempts) broken.push('too many attempts');
    if (mayHaveApplied && !idempotent) broken.push('an unsafe call was repeated');
    if (features.targets && !features.targets.includes(target)) broken.push('an attempt had no target');
    if (running.add(signal).size > features.maxConcurrent) broken.push('too many attempts ran at once');
    signal.addEventListener('abort', () => running.delete(signal));
    mayHaveApplied ||= outcome !== 'refused';
    await (outcome === 'hang' ? never() : clock.sleep(ms));
    running.delete(signal);
    if (outcome !== 'ok') throw FAILURES[outcome]();
  }

  function onEvent(event) {
    if (event.type === 'success' || event.type === 'give-up') endings++;
    if (event.type === 'give-up' && mayHaveApplied && !event.mayHaveApplied) broken.push('an effect was denied');
  }

  await policy
    .run(operation, { signal: controller.signal, deadlineMs, maxAttempts, idempotent, onEvent })
    .catch(() => {});
  if (clock.now() > startMs + Math.min(deadlineMs ?? Infinity, abortMs ?? Infinity) + 1e-6)
    broken.push('the call ended late');
  await clock.sleep(10_000);
  if (endings !== 1) broken.push(`the call ended ${endings} times`);
  return broken;
}

test('every schedule keeps the promises', async () => {
  const property = fc.asyncProperty(aSchedule, async ({ seed, calls, burst, minFailures, isolateMs, features }) => {
    const clock = virtualClock();
    const breaker = { minFailures, minDurationMs: 100 };
    const policy = createPolicy({
      clock,
      random: seededRandom(seed),
      timeoutMs: 250,
      budget: { burst },
      breaker,
      ...features,
    });
    const world = { policy, clock, features, running: new Set() };
    if (isolateMs !== undefined) {
      clock.setTimer(policy.isolate, isolateMs);
      clock.setTimer(policy.reset, isolateMs + 500);
    }
    expect((await clock.run(Promise.all(calls.map((call) => play(world, call))))).flat()).toEqual([]);
    const { waiting, successes, failures, tokens, targets = [] } = policy.stats();
    expect([clock.pending, waiting, successes + failures]).toEqual([0, 0, calls.length]);
    expect(tokens >= 0 && tokens <= burst).toBe(true);
    expect([...world.running, ...targets.filter(({ inFlight }) => inFlight)]).toEqual([]);
    // A leaked probe place would refuse this, and a leaked retry would hold back the free token.
    for (const _ of features.targets ?? [1]) await clock.run(clock.sleep(2000).then(() => policy.run(() => 1)));
    if (features.throttle) return;
    // This is longer than the free token ever takes, and shorter than the minute after which a leak is forgiven.
    await clock.advance(30_000);
    const startedAt = clock.now();
    await clock.run(policy.run(({ attempt }) => attempt > 1 || Promise.reject(FAILURES.lost()), { baseDelayMs: 0 }));
    expect(clock.now() - startedAt).toBeLessThan(10);
  });
  await fc.assert(property, { seed: 20_270_102, numRuns: 800 });
});

test('each granted retry is reported to the budget exactly once', async () => {
  let reported = 0;
  const property = fc.asyncProperty(aSchedule, async ({ seed, calls, minFailures, features }) => {
    const clock = virtualClock();
    const random = seededRandom(seed);
    let outstanding = 0;
    const budget = () => ({
      onCall() {},
      acquire: () => (random() < 0.5 ? ++outstanding > 0 : random() < 0.8 && 200),
      record(_, isRetry) {
        outstanding -= isRetry;
        reported += isRetry;
      },
    });
    const policy = createPolicy({
      clock,
      random,
      timeoutMs: 250,
      budget,
      breaker: { minFailures, minDurationMs: 100 },
      ...features,
    });
    const world = { policy, clock, features, running: new Set() };
    await clock.run(Promise.all(calls.map((call) => play(world, call))));
    expect(outstanding).toBe(0);
  });
  await fc.assert(property, { seed: 20_270_102, numRuns: 300 });
  expect(reported).toBeGreaterThan(300);
});
