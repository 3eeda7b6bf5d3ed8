import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { createPolicy } from 'secondwind';
import { redisFleet } from 'secondwind/redis';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { down, rejection, times } from '../support/helpers.js';
import { hasRedis, startRedis } from '../support/services.js';

describe.skipIf(!hasRedis)('one bad member', () => {
  let client;
  beforeAll(async () => {
    const server = await startRedis();
    client = new Redis(server.url);
    await client.ping();
    return () => {
      client.disconnect();
      return server.stop();
    };
  });

  /** Gives a function that adds a member to one new fleet. */
  function newFleet(common) {
    const name = crypto.randomUUID();
    return (options) => {
      const fleet = redisFleet(client);
      const policy = createPolicy({ name, fleet, baseDelayMs: 1, ...common, ...options });
      return Object.assign(policy, { flush: fleet.flush });
    };
  }
  const eager = { breaker: { minFailures: 4, minDurationMs: 0 }, maxAttempts: 1 };
  const states = (policies) => policies.map(({ state }) => state);

  async function fail(policy, count) {
    await Promise.all(times(count, () => rejection(policy.run(down))));
    await policy.flush();
  }

  /** A member that has just read the evidence. */
  async function caughtUp(policy) {
    expect(await policy.flush()).toBe(true);
    return policy;
  }

  test('with a broken path opens its own circuit alone, even when another has a failure too', async () => {
    const join = newFleet(eager);
    const [broken, unlucky] = times(2, () => join());
    await fail(broken, 100);
    await fail(unlucky, 1);
    expect(states([broken, unlucky, await caughtUp(join())])).toEqual(['open', 'closed', 'closed']);
  });

  test("with a broken path does not make the others' blip look long", async () => {
    const join = newFleet({ ...eager, breaker: { minFailures: 4, minDurationMs: 1000 } });
    await fail(join(), 1);
    await sleep(1100);
    await Promise.all(times(3, () => fail(join(), 3)));
    expect((await caughtUp(join())).state).toBe('closed');
  });

  test("with a broken path stays open through the others' successes", async () => {
    const join = newFleet(eager);
    const [broken, healthy] = times(2, () => join());
    await fail(broken, 4);
    await healthy.run(() => 1);
    await healthy.flush();
    await sleep(800);
    expect(broken.state).toBe('open');
  });

  test('with a broken path cannot take every probe after an outage', async () => {
    const join = newFleet(eager);
    const [broken, ...healthy] = times(4, () => join());
    await Promise.all(healthy.map((policy) => fail(policy, 2)));
    await expect.poll(() => states([broken, ...healthy]), { timeout: 2000 }).toEqual(times(4, () => 'open'));
    const busy = setInterval(() => rejection(broken.run(down)), 2);
    onTestFinished(() => clearInterval(busy));
    await sleep(1000);
    expect(broken.stats().attempts).toBeGreaterThan(2);
    expect(await healthy[0].run(() => 1)).toBe(1);
    await expect.poll(() => states(healthy), { timeout: 2000 }).toEqual(times(3, () => 'closed'));
  });

  test("with no limit on its retries does not spend the others' budget", async () => {
    const join = newFleet({ breaker: false });
    const spender = join({ budget: { burst: 1000 } });
    await fail(spender, 30);
    expect(spender.stats().retries).toBeGreaterThan(50);
    const healthy = await caughtUp(join({ budget: { maxWaitMs: 0 } }));
    expect(healthy.stats().tokens).toBe(10);
    expect(await healthy.run(({ attempt }) => attempt > 1 || down())).toBe(true);
  });

  test.each([
    { minFailures: 1, minDurationMs: 0, openMs: 600_000 },
    { openOn: ['attempts'], openMs: 600_000 },
  ])('with the options %j opens its own circuit alone, until anyone resets it', async (breaker) => {
    const join = newFleet({ maxAttempts: 1 });
    const odd = join({ breaker });
    await fail(odd, 1);
    const healthy = await caughtUp(join());
    expect(states([odd, healthy])).toEqual(['open', 'closed']);
    healthy.reset();
    await expect.poll(() => odd.state, { timeout: 2000 }).toBe('closed');
  });

  test('with a huge openMs holds no one back after an outage, and closes with them', async () => {
    const join = newFleet(eager);
    const policies = [join({ breaker: { ...eager.breaker, openMs: 600_000 } }), join(), join()];
    await Promise.all(policies.map((policy) => fail(policy, 2)));
    await expect.poll(() => states(policies), { timeout: 2000 }).toEqual(times(3, () => 'open'));
    await sleep(300);
    expect(await policies[1].run(() => 1)).toBe(1);
    await expect.poll(() => states(policies), { timeout: 2000 }).toEqual(times(3, () => 'closed'));
  });
});
