import { judge, scenarios, simulate, usualPolicies } from 'secondwind/sim';
import { expect, test } from 'vitest';

const UNGUARDED = { budget: false, breaker: false };
const NO_RETRY = usualPolicies['no retry'];
const missesOf = ({ checks }) => checks.filter(({ isMet }) => !isMet).map(({ measure }) => measure);
const own = (plan) => ({
  name: 'own',
  plan: () => ({ load: { callsPerSecond: 50, durationMs: 20_000 }, server: () => () => {}, ...plan }),
});
const downUntil = (toMs) => () => (request) => (request.now >= 2000 && request.now < toMs ? { status: 503 } : {});
const fault = { fromMs: 2000, toMs: 4000 };

test('a policy that rides out a blip holds up, against no retry on the same calls', async () => {
  const options = { policy: { ...UNGUARDED, jitter: 'none' }, numbers: { callsPerSecond: 5 }, seed: 4 };
  const { holdsUp, checks, result, baseline } = await judge(scenarios.blip, options);
  expect(holdsUp).toBe(true);
  expect(checks.map(({ measure }) => measure)).toEqual(['successes', 'load', 'backMs']);
  expect(result).toEqual(await simulate(scenarios.blip, options));
  expect(baseline).toEqual(await simulate(scenarios.blip, { ...options, policy: NO_RETRY }));
});

test("a scenario's own goals stand beside those from no retry", async () => {
  const { holdsUp, checks } = await judge(scenarios['fail-once'], { policy: NO_RETRY });
  expect(holdsUp).toBe(false);
  expect(checks[0]).toEqual({ source: 'scenario', measure: 'success', value: 0, min: 1, isMet: false });
});

test.each([
  ['chain-3', {}],
  ['outage', { callsPerSecond: 2 }],
  ['outage', { callsPerSecond: 2, afterMs: 0 }],
  ['fail-once', { calls: 7 }],
  ['stragglers', { callsPerSecond: 10 }],
])('a timeout of 1 ms falls short in %s with %o', async (name, numbers) => {
  expect(missesOf(await judge(scenarios[name], { policy: { timeoutMs: 1 }, numbers }))).toContain('successes');
});

test('a service that never comes back is a miss, even with no retry', async () => {
  const scenario = own({ fault, server: downUntil(Infinity) });
  expect(missesOf(await judge(scenario, { policy: NO_RETRY }))).toEqual(['backMs']);
});

test.each([
  [3000, []],
  [8000, ['backMs']],
])('a breaker that stays open for %d ms misses %o', async (openMs, misses) => {
  const policy = { maxAttempts: 1, breaker: { minFailures: 5, minDurationMs: 0, openMs } };
  expect(missesOf(await judge(own({ fault, server: downUntil(4000) }), { policy }))).toEqual(misses);
});

test.each([
  ['traffic', { callsPerSecond: 5, durationMs: 10_000 }],
  ['a batch', { calls: 20, workers: 20 }],
])('24 times the load is a miss in %s, although every call is rescued', async (_, load) => {
  const server = () => (request) => (request.attempt < 24 ? { status: 503 } : {});
  const judgement = await judge(own({ load, server }), { policy: { ...UNGUARDED, maxAttempts: 24, baseDelayMs: 0 } });
  expect([judgement.result.success, judgement.result.load, missesOf(judgement)]).toEqual([1, 24, ['load']]);
});

test.each([
  [2, []],
  [3, ['success']],
])('losing %d calls in 100 misses %o', async (lost, misses) => {
  const server = () => (request) => ({ latencyMs: request.call < lost ? 500 : 10 });
  const scenario = own({ load: { calls: 100, workers: 1 }, server });
  expect(missesOf(await judge(scenario, { policy: { ...NO_RETRY, timeoutMs: 100 } }))).toEqual(misses);
});

test('a run that measures no call does not hold up', async () => {
  expect((await judge(own({ load: { callsPerSecond: 1e-6, durationMs: 1 } }))).holdsUp).toBe(false);
});
