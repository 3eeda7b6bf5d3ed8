import { readFileSync } from 'node:fs';
import { Redis } from 'ioredis';
import { createFetch, createPolicy } from 'secondwind';
import { redisFleet } from 'secondwind/redis';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { down, rejection } from '../support/helpers.js';
import { hasRedis, startRedis } from '../support/services.js';

// Release 0.1.0 wrote these keys and values. Never regenerate them.
const STATE = JSON.parse(readFileSync(new URL('state-v1.json', import.meta.url), 'utf8'));

describe.skipIf(!hasRedis)('state that release 0.1.0 wrote', () => {
  let client;
  beforeAll(async () => {
    const server = await startRedis();
    client = new Redis(server.url);
    await client.mset(STATE);
    return () => {
      client.disconnect();
      return server.stop();
    };
  });

  async function join(name) {
    const fleet = redisFleet(client);
    const policy = createPolicy({ name, fleet, baseDelayMs: 1 });
    expect(await fleet.flush()).toBe(true);
    return Object.assign(policy, { flush: fleet.flush, key: `secondwind:fleet:v1:${name}` });
  }
  const stored = async (key) => JSON.parse(await client.get(key));

  test('keeps a policy isolated until a reset, which members of that release can read', async () => {
    const policy = await join('isolated');
    expect((await rejection(policy.run(() => 1))).name).toBe('CircuitOpenError');
    expect(await client.pttl(policy.key)).toBeGreaterThan(86_000_000);
    policy.reset();
    await policy.flush();
    expect(await policy.run(() => 1)).toBe(1);
    expect((await stored(policy.key)).state).toBe('closed');
  });

  test('keeps an origin isolated', async () => {
    const fleet = redisFleet(client);
    const send = vi.fn();
    const api = createFetch({ name: 'api', fleet, fetch: send });
    api.policy('https://pay.example').stats();
    await fleet.flush();
    expect((await rejection(api('https://pay.example/charges'))).name).toBe('CircuitOpenError');
    expect(send).not.toHaveBeenCalled();
  });

  // One member with odd options opened that circuit, so it is no evidence of an outage.
  test.each(['closed', 'open'])(
    'serves calls from a circuit that was %s, and leaves its fields alone',
    async (name) => {
      const policy = await join(name);
      expect(await policy.run(({ attempt }) => attempt > 1 || down())).toBe(true);
      await policy.flush();
      expect(await stored(policy.key)).toMatchObject(JSON.parse(STATE[policy.key]));
    },
  );

  test('has no field that a new value lacks, so that release can run beside this one', async () => {
    const { key } = await join('new');
    const { v2, ...version1 } = await stored(key);
    expect(v2).toBeDefined();
    expect(Object.keys(version1).sort()).toEqual(Object.keys(JSON.parse(STATE['secondwind:fleet:v1:closed'])).sort());
  });
});
