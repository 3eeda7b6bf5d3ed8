import { setTimeout as sleep } from 'node:timers/promises';
import { seededRandom } from 'secondwind/testing';
import { describe, expect, onTestFinished, test } from 'vitest';
import { hasRedis, startRedis } from '../support/services.js';
import { runFleet } from './scenario.js';

describe.skipIf(!hasRedis)('200 policies in 4 processes', { timeout: 120_000 }, () => {
  test('back away from a 30 s outage together, and come back', async () => {
    const { url, stop } = await startRedis();
    onTestFinished(stop);
    const { load, backMs } = await runFleet({
      redisUrl: url,
      name: 'outage',
      seconds: 37,
      fails: (ms) => ms > 3000 && ms < 33_000,
    });
    expect(load(3000, 33_000)).toBeLessThanOrEqual(0.3);
    expect(backMs(33_000)).toBeLessThanOrEqual(3000);
  });

  test('deliver 99.5% with 20% of attempts failing', async () => {
    const { url, stop } = await startRedis();
    onTestFinished(stop);
    const random = seededRandom();
    const { success } = await runFleet({ redisUrl: url, name: 'flaky', seconds: 20, fails: () => random() < 0.2 });
    expect(success()).toBeGreaterThanOrEqual(0.995);
  });

  test('lose no call to a Redis that is killed and restarted, and share again', async () => {
    let redis = await startRedis();
    onTestFinished(() => redis.stop());
    let count = 0;
    const { success, load, fleetStates } = await runFleet({
      redisUrl: redis.url,
      name: 'restart',
      seconds: 20,
      fails: (ms) => ms > 13_000 || ++count % 50 === 0,
      async meanwhile(startAt) {
        await sleep(startAt + 2000 - Date.now());
        await redis.stop();
        await sleep(3000);
        redis = await startRedis({ port: redis.port });
      },
    });
    expect(success(0, 11_000)).toBe(1);
    for (const states of fleetStates) expect(states.slice(0, 2)).toEqual(['local', 'shared']);
    expect(load(17_500, 20_000)).toBeLessThan(0.1);
  });
});
