import { scenarios, simulate, usualPolicies } from 'secondwind/sim';
import { describe, expect, test } from 'vitest';

// The defaults miss these goals, as docs/budget-and-breaker.md says. Each has a test of how far they get.
const MISSED = ['tiny-clients', 'stalled-queue', 'bad-deploy', 'worker-pool'];
const judged = Object.values(scenarios).filter(({ name, goals }) => goals && !MISSED.includes(name));

describe.each([1, 2, 3])('the defaults meet their goals on seed %d', (seed) => {
  test.each(judged)('$name', async (scenario) => {
    expect((await simulate(scenario, { seed })).missed).toEqual([]);
  });
});

test.each([1, 2, 3])('the defaults limit the harm where they miss a goal, on seed %d', async (seed) => {
  expect((await simulate(scenarios['stalled-queue'], { seed })).backMs).toBeLessThan(100_000);
  expect((await simulate(scenarios['bad-deploy'], { seed })).success).toBeGreaterThan(0.63);
  expect((await simulate(scenarios['worker-pool'], { seed })).success).toBeGreaterThan(0.9);
});

test('tiny clients defeat the breaker, and the budget still holds', async () => {
  const { missed, load } = await simulate(scenarios['tiny-clients']);
  expect(missed).toEqual(['load']);
  expect(load).toBeLessThan(1.15);
});

test('jitter breaks up a herd', async () => {
  const { success, missed } = await simulate(scenarios.herd, { policy: { jitter: 'none' } });
  expect([success, missed]).toEqual([0.4, ['success']]);
});

test('retries multiply along a chain, unless its services mount retryContext', async () => {
  const options = { policy: usualPolicies['immediate retry'], numbers: { faultMs: 60_000, callsPerSecond: 2 } };
  const loadOf = async (own) => (await simulate(scenarios['chain-3'], { ...options, ...own })).load;
  expect(await loadOf()).toBeGreaterThan(60);
  expect(await loadOf({ retryContext: true })).toBeCloseTo(4, 1);
});

test.each([
  ['stragglers', 20, 1.06],
  ['slowdown', 8, 1.1],
  ['fan-out', 20, 1.06],
])('hedging cuts the tail in %s at least %d times', async (name, cut, mostLoad) => {
  const [plain, hedged] = [
    await simulate(scenarios[name]),
    await simulate(scenarios[name], { policy: { hedge: true } }),
  ];
  expect(plain.p999Ms / hedged.p999Ms).toBeGreaterThanOrEqual(cut);
  expect(hedged.load).toBeLessThanOrEqual(mostLoad);
});

test.each(['dead-replica', 'hanging-replica'])('calls go around a %s, and it comes back', async (name) => {
  const requests = [];
  function plan(numbers) {
    const own = scenarios[name].plan(numbers);
    return { ...own, server: () => (request) => requests.push(request) && own.server()(request) };
  }
  function badShare(fromMs, toMs) {
    const between = requests.filter(({ now }) => now >= fromMs && now < toMs);
    return between.filter(({ target }) => target === 'bad').length / between.length;
  }
  await simulate({ ...scenarios[name], plan });
  // The fault lasts from 2 s to 32 s.
  expect(badShare(7000, 32_000)).toBeLessThan(0.02);
  expect(badShare(36_000, 37_000)).toBeGreaterThan(0.2);
});

describe("our backoff reproduces the means of AWS's contention simulator", () => {
  test.each([
    [50, 'no backoff', 690, 1138],
    [50, 'no jitter', 623, 36_033],
    [50, 'equal jitter', 347, 4278],
    [50, 'full jitter', 332, 2914],
    [50, 'decorrelated', 373, 2195],
    [100, 'no backoff', 2426, 2031],
    [100, 'no jitter', 1846, 63_309],
    [100, 'equal jitter', 812, 6540],
    [100, 'full jitter', 796, 4909],
    [100, 'decorrelated', 999, 4780],
  ])('%d clients, %s', async (clients, name, writes, ms) => {
    const policy = scenarios.contention.rivals[`endless, ${name}`];
    const { requests, tookMs } = await simulate(scenarios.contention, { policy, numbers: { clients } });
    expect(Math.abs(requests / writes - 1)).toBeLessThan(0.03);
    expect(Math.abs(tookMs / ms - 1)).toBeLessThan(0.08);
  });
});
