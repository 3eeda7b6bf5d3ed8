import { createPolicy } from 'secondwind';
import { expect, test } from 'vitest';
import { times, virtual } from '../support/helpers.js';

async function phases({ hedge, fanOut = 1, share = 0.01, extraMs = [100, 1000], calls = 50_000, slowdowns = [1, 3] }) {
  const { clock, options } = virtual({ hedge });
  const { random } = options;
  const policy = createPolicy(options);
  const normal = () => Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random());
  const latency = () =>
    10 * Math.exp(0.35 * normal()) + (random() < share ? extraMs[0] + (extraMs[1] - extraMs[0]) * random() : 0);
  const results = [];
  for (const slowdown of slowdowns) {
    const before = policy.stats().attempts;
    const took = await clock.run(
      Promise.all(
        times(calls, async (index) => {
          await clock.sleep(index * fanOut);
          const at = clock.now();
          await Promise.all(times(fanOut, () => policy.run(() => clock.sleep(slowdown * latency()))));
          return clock.now() - at;
        }),
      ),
    );
    results.push({
      tailMs: took.sort((a, b) => a - b)[Math.floor(calls * 0.999)],
      load: (policy.stats().attempts - before) / calls / fanOut,
    });
  }
  return results;
}

test('hedging cuts the tail', async () => {
  const [plain, hedged] = [await phases({}), await phases({ hedge: true })];
  console.log(plain, hedged);
  expect(plain[0].tailMs / hedged[0].tailMs).toBeGreaterThan(20);
  expect(hedged[0].load).toBeLessThanOrEqual(1.06);
  expect(plain[1].tailMs / hedged[1].tailMs).toBeGreaterThan(8);
  expect(hedged[1].load).toBeLessThanOrEqual(1.1);
});

test('a fan-out', async () => {
  const model = { fanOut: 100, share: 0.0005, extraMs: [100, 2000], calls: 5000, slowdowns: [1] };
  const [[plain], [hedged], [sparing]] = [
    await phases(model),
    await phases({ ...model, hedge: true }),
    await phases({ ...model, hedge: { quantile: 0.98 } }),
  ];
  console.log(plain, hedged, sparing);
  expect(plain.tailMs / hedged.tailMs).toBeGreaterThan(10);
});
