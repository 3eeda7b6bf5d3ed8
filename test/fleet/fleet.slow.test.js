import { Redis } from 'ioredis';
import { createClient } from 'redis';
import { createFetch, createPolicy, explain } from 'secondwind';
import { redisFleet } from 'secondwind/redis';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { down, never, rejection, runScript, times, track } from '../support/helpers.js';
import { serve } from '../support/server.js';
import { hasRedis, startRedis } from '../support/services.js';

test('a policy with a fleet needs a name', () => {
  expect(() => createPolicy({ fleet: redisFleet({ eval: never }) })).toThrow('needs a name');
});

describe.skipIf(!hasRedis).each(['node-redis', 'ioredis'])('a fleet on %s', (driver) => {
  let server;
  let client;
  let admin;
  beforeAll(async () => {
    server = await startRedis();
    admin = new Redis(server.url);
    client = driver === 'ioredis' ? new Redis(server.url) : await createClient({ url: server.url }).connect();
    await client.ping();
    return () => {
      for (const own of [client, admin]) (own.destroy ?? own.disconnect).call(own);
      return server.stop();
    };
  });

  /** Members of one new fleet, each with a link of its own as if in its own process. */
  function members(count, options) {
    const name = crypto.randomUUID();
    return times(count, () => {
      const fleet = redisFleet(client);
      const events = [];
      const onEvent = ({ type, state }) => state && events.push(`${type} ${state}`);
      return Object.assign(createPolicy({ name, fleet, baseDelayMs: 1, onEvent, ...options }), {
        flush: fleet.flush,
        events,
        name,
      });
    });
  }
  const eager = { breaker: { minFailures: 4, minDurationMs: 0, openMs: 1000 }, maxAttempts: 1 };
  const flushAll = (policies) => Promise.all(policies.map(({ flush }) => flush()));
  const runsOf = async (name) => Object.values(JSON.parse(await admin.get(`secondwind:fleet:v1:${name}`)).v2.runs);

  test('a successful call makes no round trip', async () => {
    const counted = {
      eval: vi.fn((...args) => client.eval(...args)),
      ...(driver === 'ioredis' && { defineCommand: true }),
    };
    const policy = createPolicy({ name: 'counted', fleet: redisFleet(counted) });
    for (const _ of times(1000, Number)) await policy.run(() => 1);
    expect(counted.eval).toHaveBeenCalledOnce();
  });

  test('200 fresh policies making one call each in an outage share one budget', async () => {
    const operation = vi.fn(down);
    const name = crypto.randomUUID();
    const invocations = [];
    for (const _ of times(200, Number)) {
      const fleet = redisFleet(client);
      invocations.push(rejection(createPolicy({ name, fleet }).run(operation)).then(fleet.flush));
      await new Promise((resolve) => setTimeout(resolve, 10));
    }
    await Promise.all(invocations);
    expect(operation.mock.calls.length / 200).toBeLessThanOrEqual(1.25);
  });

  test("the budget grows with the fleet's traffic", async () => {
    const [busy, failing] = members(2, { breaker: false, budget: { maxWaitMs: 0 } });
    for (const _ of times(1000, Number)) await busy.run(() => 1);
    await busy.flush();
    await Promise.all(times(100, () => rejection(failing.run(down))));
    expect(failing.stats().retries).toBeGreaterThan(80);
    expect(failing.stats().retries).toBeLessThan(120);
  });

  test("members' failures open one breaker, which lets one probe go and closes for all", async () => {
    const policies = members(4, eager);
    await Promise.all(policies.map((policy) => rejection(policy.run(down))));
    await flushAll(policies);
    await expect.poll(() => policies.map(({ state }) => state), { timeout: 2000 }).toEqual(times(4, () => 'open'));
    await expect
      .poll(async () => (await rejection(policies[0].run(never, { timeoutMs: 1 }))).name)
      .toBe('CircuitOpenError');
    await new Promise((resolve) => setTimeout(resolve, 1100));
    const probes = [];
    const calls = policies.map((policy) => track(policy.run(() => new Promise((resolve) => probes.push(resolve)))));
    await expect.poll(() => calls.filter(({ settled }) => settled).length).toBe(3);
    expect(probes).toHaveLength(1);
    probes[0]();
    await expect.poll(() => policies.map(({ state }) => state), { timeout: 2000 }).toEqual(times(4, () => 'closed'));
  });

  test('isolate and reset reach every member, and isolation outlasts a Redis that forgets', async () => {
    const [one, other] = members(2);
    one.isolate();
    await expect.poll(() => other.state, { timeout: 2000 }).toBe('open');
    await admin.flushall();
    await expect.poll(() => admin.get(`secondwind:fleet:v1:${one.name}`), { timeout: 2000 }).toContain('isolated');
    expect((await rejection(other.run(() => 1))).name).toBe('CircuitOpenError');
    other.reset();
    await expect.poll(() => one.state, { timeout: 2000 }).toBe('closed');
    expect([one.events, other.events]).toEqual(times(2, () => ['state open', 'state closed']));
    expect(await admin.pttl(`secondwind:fleet:v1:${one.name}`)).toBeGreaterThan(0);
  });

  test('each origin has its own state, and one broken endpoint is refused alone', async () => {
    const [a, b] = [await serve((req, res) => res.writeHead(req.url === '/bad' ? 503 : 200).end()), await serve(200)];
    const [other, ...witnesses] = times(3, () => createFetch({ ...eager, name: 'api', fleet: redisFleet(client) }));
    await Promise.all(times(4, (index) => witnesses[index % 2](`${a.url}/bad`)));
    await expect.poll(() => other.policy(a.url).state, { timeout: 2000 }).toBe('open');
    expect(explain(await rejection(other(`${a.url}/bad`))).reason).toBe('circuit-open');
    expect([(await other(`${a.url}/good`)).status, (await other(`${b.url}/bad`)).status]).toEqual([200, 200]);
  });

  test('a frozen Redis fails no call, and the counts from meanwhile are not replayed', async () => {
    const [policy, witness] = members(2, { breaker: { minFailures: 3, minDurationMs: 0 } });
    await flushAll([policy, witness]);
    server.child.kill('SIGSTOP');
    try {
      await Promise.all(times(3, () => rejection(witness.run(down, { maxAttempts: 1 }))));
      expect(await policy.run(({ attempt }) => attempt > 2 || down())).toBe(true);
      expect(policy.events).toEqual(['fleet local']);
      await expect.poll(() => witness.events, { timeout: 3000 }).toContain('fleet local');
      expect(await policy.flush()).toBe(false);
      await new Promise((resolve) => setTimeout(resolve, 300));
    } finally {
      server.child.kill('SIGCONT');
    }
    await expect.poll(() => policy.events, { timeout: 3000 }).toEqual(['fleet local', 'fleet shared']);
    expect(await runsOf(policy.name)).toEqual([]);
  });

  test("a moment's stall of Redis does not refill an empty budget", async () => {
    const fleet = redisFleet(client);
    const name = crypto.randomUUID();
    const [spender, other] = times(2, () =>
      createPolicy({ name, fleet, baseDelayMs: 1, breaker: false, budget: { maxWaitMs: 0 } }),
    );
    await Promise.all(times(20, () => rejection(spender.run(down))));
    await fleet.flush();
    server.child.kill('SIGSTOP');
    try {
      await Promise.all(times(10, () => rejection(other.run(down))));
    } finally {
      server.child.kill('SIGCONT');
    }
    expect(other.stats().retries).toBe(0);
  });

  test('a probe that succeeds while Redis is stalled still ends the outage for all', async () => {
    const policies = members(4, eager);
    await Promise.all(policies.map((policy) => rejection(policy.run(down))));
    await expect.poll(() => policies.map(({ state }) => state), { timeout: 2000 }).toEqual(times(4, () => 'open'));
    await new Promise((resolve) => setTimeout(resolve, 1100));
    server.child.kill('SIGSTOP');
    try {
      expect(await policies[0].run(() => 1)).toBe(1);
    } finally {
      server.child.kill('SIGCONT');
    }
    await expect.poll(() => policies.map(({ state }) => state), { timeout: 2000 }).toEqual(times(4, () => 'closed'));
  });

  test('a short-lived process with a wrong clock flushes and exits', async () => {
    await runScript(`import { Redis } from 'ioredis';
      import { createPolicy } from 'secondwind';
      import { redisFleet } from 'secondwind/redis';
      Date.now = () => 0;
      const client = new Redis('${server.url}');
      const fleet = redisFleet(client);
      await createPolicy({ name: 'brief', fleet, maxAttempts: 1 }).run(() => Promise.reject(new Error())).catch(() => {});
      await fleet.flush();
      client.disconnect();`);
    expect(await runsOf('brief')).toMatchObject([{ failures: 1 }]);
  });
});
