import { judge, scenarios, simulate, usualPolicies } from 'secondwind/sim';
import { expect, test } from 'vitest';

const policy = usualPolicies['no retry'];
const run = (plan) => simulate({ name: 'own', plan: () => ({ server: () => () => {}, ...plan }) }, { policy });

test('only the calls that count decide success, and load covers them all', async () => {
  const server = () => (request) => ({ status: request.key < 0.5 ? 500 : 200 });
  const result = await run({ load: { calls: 100, workers: 1 }, server, counts: (key) => key >= 0.5 });
  expect(result).toMatchObject({ calls: 100, success: 1, load: 1 });
  expect(result.successes).toBeLessThan(70);
});

test('bursts arrive at one instant, at the same mean rate', async () => {
  const sizes = new Map();
  const server = () => (request) => void sizes.set(request.now, (sizes.get(request.now) ?? 0) + 1);
  const { calls } = await run({ load: { callsPerSecond: 10, durationMs: 200_000, burst: 5 }, server });
  expect([...new Set(sizes.values())]).toEqual([5]);
  expect(calls / 2000).toBeCloseTo(1, 0.5);
});

test('a call waits for a worker, and fails when its patience ends', async () => {
  const pool = { workers: 2, patienceMs: 150, localShare: 0 };
  const result = await run({ load: { calls: 6, workers: 6 }, pool, server: () => () => ({ latencyMs: 100 }) });
  expect(result).toMatchObject({ calls: 6, requests: 4, successes: 4, tookMs: 200 });
});

test('local calls reach no server', async () => {
  const result = await run({ load: { calls: 100, workers: 1 }, pool: { workers: 1, patienceMs: 0, localShare: 0.5 } });
  expect(result).toMatchObject({ success: 1, load: 1 });
  expect(result.requests).toBeLessThan(70);
});

test.each([
  ['broken-tenant', 'textbook', 'success'],
  ['worker-pool', 'backoff, no jitter', 'success'],
  ['late-burst', 'textbook', 'success'],
  ['slow-outage', 'textbook', 'backMs'],
  ['crash-loop', 'textbook', 'success'],
  ['stalled-queue', 'immediate retry', 'backMs'],
  ['cascade', 'immediate retry', 'success'],
  ['bad-deploy', 'textbook', 'success'],
])('in %s, %s does worse than no retry on %s', async (name, rival, measure) => {
  const { checks, baseline } = await judge(scenarios[name], { policy: usualPolicies[rival] });
  expect(checks).toContainEqual(expect.objectContaining({ source: 'no retry', measure, isMet: false }));
  // Only `bad-deploy` asks for more than no retry gives.
  expect(baseline.missed).toEqual(name === 'bad-deploy' ? ['success'] : []);
});
