import { setTimeout } from 'node:timers/promises';
import { createPolicy } from 'secondwind';
import { RunawayError, scenarios, simulate } from 'secondwind/sim';
import { expect, test } from 'vitest';
import { never } from '../support/helpers.js';

const own = (plan) => ({
  name: 'own',
  plan: () => ({ load: { calls: 4, workers: 2 }, server: () => () => {}, ...plan }),
});
const small = { callsPerSecond: 5 };

test('a seed repeats, and every policy meets the same calls', async () => {
  const run = (options) => simulate(scenarios.blip, { numbers: small, ...options });
  const first = await run({ seed: 7 });
  expect(await run({ seed: 7 })).toEqual(first);
  expect(await run({ seed: 8 })).not.toEqual(first);
  expect((await run({ seed: 7, policy: { maxAttempts: 1 } })).calls).toBe(first.calls);
  expect(first.missed).toBe(null);
});

test('measures a batch exactly', async () => {
  const server = () => (request) => ({ latencyMs: 100, status: request.call === 3 ? 503 : 200 });
  const result = await simulate(own({ server }), { policy: { maxAttempts: 2, jitter: 'none', fallback: () => 1 } });
  expect(result).toMatchObject({ calls: 4, requests: 5, success: 0.75, load: 1.25, tookMs: 800, peak: null });
  expect(result.p50Ms).toBeCloseTo(100, -0.5);
  expect(result.timeline.at(-1).successes).toBe(3);
});

test('a long run keeps a short timeline that loses nothing', async () => {
  const { timeline, calls } = await simulate(own({ load: { callsPerSecond: 1, durationMs: 3_600_000 } }));
  expect(timeline.length).toBeLessThanOrEqual(256);
  expect(
    timeline.reduce((sum, { callsPerSecond, fromMs, toMs }) => sum + (callsPerSecond * (toMs - fromMs)) / 1000, 0),
  ).toBeCloseTo(calls);
});

test('work that never ends is counted as unfinished', async () => {
  expect(await simulate(own(), { policy: () => ({ run: never }) })).toMatchObject({
    success: 0,
    tookMs: Infinity,
    p50Ms: Infinity,
  });
});

test.each([1, 2, 3, 4])('sparse calls to a server that stays dead are never back (seed %d)', async (seed) => {
  const load = { callsPerSecond: 0.3, durationMs: 60_000 };
  const scenario = own({ load, fault: { fromMs: 0, toMs: 5000 }, server: () => () => ({ status: 503 }) });
  expect((await simulate(scenario, { seed })).backMs).toBe(Infinity);
});

test.each([
  ['sends without end', { maxAttempts: Infinity, baseDelayMs: 0 }, 'dead-shard', small, /requests for \d+ calls/],
  ['holds too much', { maxConcurrent: 1, maxQueued: 200_000 }, 'blip', { callsPerSecond: 1e5 }, /unfinished calls/],
])('a policy that %s is stopped', async (_, policy, name, numbers, message) => {
  const error = await simulate(scenarios[name], {
    policy: { budget: false, breaker: false, ...policy },
    numbers,
  }).catch((error) => error);
  expect(error).toBeInstanceOf(RunawayError);
  expect(error.message).toMatch(message);
});

const bug = () => null.field;

test.each([
  [scenarios.blip, { policy: { shouldRetry: bug } }, 'field'],
  [own({ server: () => bug }), {}, 'field'],
  [own({ server: () => async () => bug() }), {}, 'field'],
  [own({ server: () => async () => ({ latencyMs: -1 }) }), {}, 'latencyMs must be'],
  [own({ server: () => () => 503 }), {}, 'a reply must be'],
  [own({ server: () => ({}) }), {}, 'must be a function'],
  [own({ load: { calls: 4 } }), {}, 'workers must be'],
  [own({ server: () => () => ({ statusCode: 503 }) }), {}, "a reply's field statusCode must be one of"],
  [own({ load: { callsPerSecond: 100, durationMs: 1e6 }, server: () => () => setTimeout(1) }), {}, 'use clock.sleep'],
  [own({ load: { callsPerSecond: 1, durationMs: 9 }, fault: { fromMs: 10, toMs: 20 } }), {}, 'the traffic ends before'],
  [{ ...own(), goals: { load: 1 } }, {}, 'goals.load must be an object'],
  [own({ client: 2 }), {}, 'unknown option plan.client'],
  [scenarios.blip, { numbers: { client: 2 } }, 'unknown option numbers.client'],
  [scenarios['fail-5'], { numbers: { failureShare: 20 } }, 'such as 0.2 for 20%'],
  [scenarios.blip, { policy: createPolicy() }, 'not the policy itself'],
  [scenarios.blip, { policy: { retries: 3 } }, 'use maxAttempts'],
  [undefined, {}, 'a scenario must be'],
])('a mistake rejects: %#', (scenario, options, message) =>
  expect(simulate(scenario, options)).rejects.toThrow(message),
);
