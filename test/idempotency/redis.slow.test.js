// redisStore on real servers that can lose records: by eviction, by a restart, or by a failover.
import { setTimeout as sleep } from 'node:timers/promises';
import { Cluster, Redis } from 'ioredis';
import { createClient, createCluster, createSentinel } from 'redis';
import { createIdempotency } from 'secondwind/idempotency';
import { redisStore } from 'secondwind/redis';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { coded, rejection, times } from '../support/helpers.js';
import { freePort, hasRedis, startRedis, startSentinel } from '../support/services.js';

const PREFIX = 'secondwind:idempotency:';
const NO_AOF = ['--appendonly', 'no'];

const call = (key) => ({ key: `${key}`, scope: 'test' });
const eventually = (check) => vi.waitFor(check, { timeout: 40_000, interval: 20 });
const addressOf = ({ port }) => ({ host: '127.0.0.1', port });
const runnerOn = (client, options, storeOptions) =>
  createIdempotency({ store: redisStore(client, storeOptions), storeTimeoutMs: 5000, onError() {}, ...options });

function closedAfterTest(client) {
  onTestFinished(() => (client.destroy ?? client.disconnect).call(client));
  return client.on('error', () => {});
}

async function connected(client) {
  await closedAfterTest(client).connect();
  return client;
}

const DRIVERS = {
  'node-redis': {
    single: ({ url }, options) => connected(createClient({ url, ...options })),
    cluster: ({ url }) => connected(createCluster({ rootNodes: [{ url }] })),
    sentinel: (sentinel) => connected(createSentinel({ name: 'main', sentinelRootNodes: [addressOf(sentinel)] })),
  },
  ioredis: {
    single: ({ url }, options) => closedAfterTest(new Redis(url, options)),
    cluster: (node) => closedAfterTest(new Cluster([addressOf(node)])),
    sentinel: (sentinel) => closedAfterTest(new Redis({ name: 'main', sentinels: [addressOf(sentinel)] })),
  },
};

/** A server that lasts for one test, with an `admin` client. */
async function redis(flags = []) {
  const server = await startRedis({ flags: ['--repl-diskless-sync-delay', '0', ...flags] });
  onTestFinished(server.stop);
  return { ...server, admin: DRIVERS.ioredis.single(server) };
}

const untilReplicated = ({ admin }, replicas) =>
  eventually(async () => {
    await admin.publish('any write', '');
    expect((await admin.info('replication')).match(/state=online,offset=[1-9]\d*,lag=[01]\b/g)).toHaveLength(replicas);
    expect(await admin.wait(replicas, 100)).toBe(replicas);
  });

async function masterWithReplicas(count) {
  const master = await redis(NO_AOF);
  const replicas = await Promise.all(times(count, () => redis([...NO_AOF, '--replicaof', '127.0.0.1', master.port])));
  await untilReplicated(master, count);
  return { master, replicas };
}

/** A call made while `replicas` are frozen must not run its handler until they have woken. */
async function expectToWaitFor(replicas, run, key) {
  const work = vi.fn(() => 'ran');
  for (const { child } of replicas) child.kill('SIGSTOP');
  const running = run(call(key), work);
  await Promise.race([running, sleep(200)]);
  const earlyRuns = work.mock.calls.length;
  for (const { child } of replicas) child.kill('SIGCONT');
  expect([earlyRuns, await running]).toEqual([0, 'ran']);
}

/** Leaves a key unsettled, and gives its derived key. */
async function strand(run, key) {
  const error = await rejection(run(call(key), (context) => Promise.reject(coded('ETIMEDOUT', { key: context.key }))));
  return error.key;
}

const unsettledKeys = async ({ unsettled }) => (await unsettled()).map(({ key }) => key).sort();

describe.skipIf(!hasRedis).each(Object.entries(DRIVERS))('redisStore on %s', (_, driver) => {
  describe.each([
    ['maxmemory-policy', ['--maxmemory', '50mb', '--maxmemory-policy', 'volatile-lru'], 'noeviction'],
    ['appendonly', NO_AOF, 'yes'],
  ])('with an unsafe %s', (setting, flags, safeValue) => {
    test('refuses new keys, names the setting, and accepts them once it is mended', async () => {
      const server = await redis(flags);
      const onError = vi.fn();
      const { run } = runnerOn(await driver.single(server), { onError });
      const work = vi.fn(() => 'ran');
      expect((await rejection(run(call('k'), work))).code).toBe('store-unavailable');
      expect(onError.mock.calls[0][0].message).toContain(`Set ${setting} ${safeValue}`);
      expect(work).not.toHaveBeenCalled();

      await server.admin.config('SET', setting, safeValue);
      expect(await run(call('other'), work)).toBe('ran');
      expect(await eventually(() => run(call('k'), work))).toBe('ran');
    });

    test('accepts it with lossy: true', async () => {
      const { run } = runnerOn(await driver.single(await redis(flags)), {}, { lossy: true });
      expect([await run(call('k'), () => 'ran'), await run(call('k'), () => 'again')]).toEqual(['ran', 'ran']);
    });
  });

  test('accepts an eviction policy that no maxmemory can set off', async () => {
    const { run } = runnerOn(await driver.single(await redis(['--maxmemory-policy', 'allkeys-lru'])));
    expect(await run(call('k'), () => 'ran')).toBe('ran');
  });

  test('reports once, and carries on, when an ACL forbids INFO', async () => {
    const server = await redis();
    await server.admin.acl('SETUSER', 'default', '-info');
    const onError = vi.fn();
    const { run } = runnerOn(await driver.single(server, { enableReadyCheck: false }), { onError });
    expect(await Promise.all(times(10, (key) => run(call(key), () => key)))).toEqual(times(10, Number));
    await run(call('later'), () => 'ran');
    expect(onError.mock.calls.map(([{ message }]) => message)).toEqual([expect.stringContaining('maxmemory-policy')]);
  });

  test('has a claim on the replica before the handler runs, and a result before its caller has it', async () => {
    const { master, replicas } = await masterWithReplicas(1);
    const { run } = runnerOn(await driver.single(master));
    await expectToWaitFor(replicas, run, 'first');
    await Promise.all(
      times(30, async (index) => {
        const has = (key, field) => replicas[0].admin.hexists(PREFIX + key, field);
        const { key, hasClaim } = await run(call(index), async ({ key }) => ({
          key,
          hasClaim: await has(key, 'owner'),
        }));
        expect([hasClaim, await has(key, 'result')]).toEqual([1, 1]);
      }),
    );
  });

  test('refuses new keys while its replica is away, serves replays, and recovers', async () => {
    const { master, replicas } = await masterWithReplicas(1);
    const { run } = runnerOn(await driver.single(master));
    await run(call('old'), () => 'first');

    await replicas[0].admin.replicaof('NO', 'ONE');
    const work = vi.fn(() => 'ran');
    for (const key of ['new', 'newer']) {
      const { status, message } = await rejection(run(call(key), work));
      expect([status, message]).toEqual([503, expect.stringContaining('replica')]);
    }
    expect(await run(call('old'), work)).toBe('first');
    expect(work).not.toHaveBeenCalled();

    await replicas[0].admin.replicaof('127.0.0.1', master.port);
    for (const key of ['new', 'newer']) expect(await eventually(() => run(call(key), work))).toBe('ran');
  });

  test('waits for both of two replicas, and only once for one that has left', async () => {
    const { master, replicas } = await masterWithReplicas(2);
    const { run } = runnerOn(await driver.single(master));
    await expectToWaitFor([replicas[1]], run, 'both');

    await replicas[1].stop();
    expect(await run(call('meets the gap'), () => 'ran')).toBe('ran');
    const startedAt = performance.now();
    for (const key of times(5, Number)) await run(call(key), () => 'ran');
    expect(performance.now() - startedAt, 'less than one more wait').toBeLessThan(1500);
    await expectToWaitFor([replicas[0]], run, 'the one that is left');
  });

  test('unsettled() lists its own keys, under a keyPrefix and a prefix with glob characters', async () => {
    const client = await driver.single(await redis(), { keyPrefix: 'app[1]:' });
    const runners = ['p*?[a-z]\\:', 'pay-x:', 'p*?[a-z]\\:nested:'].map((prefix) => runnerOn(client, {}, { prefix }));
    const stranded = await Promise.all(runners.map(({ run }, index) => strand(run, index)));
    await runners[0].run(call('finished'), () => 'ran');
    for (const [index, runner] of runners.entries())
      await eventually(async () => expect(await unsettledKeys(runner)).toEqual([stranded[index]]));

    expect(await runners[0].settle(stranded[0], { applied: false })).toBe(true);
    expect(await unsettledKeys(runners[0])).toEqual([]);
  });
});

// These take long to set up, so the two drivers share the servers.
describe.skipIf(!hasRedis)('redisStore on both drivers', () => {
  test("in a cluster, waits for each master's own replica, and lists the unsettled keys of all", async () => {
    const nodes = await Promise.all(
      times(4, async () => {
        const bus = await freePort();
        return { bus, ...(await redis([...NO_AOF, '--cluster-enabled', 'yes', '--cluster-port', bus])) };
      }),
    );
    const [masters, replicas] = [nodes.slice(0, 2), nodes.slice(2)];
    for (const [index, { admin }] of masters.entries())
      await admin.cluster('ADDSLOTSRANGE', index * 8192, index * 8192 + 8191);
    for (const [index, { admin }] of nodes.entries())
      for (const { port, bus } of nodes.slice(0, index)) await admin.cluster('MEET', '127.0.0.1', port, bus);
    for (const [index, { admin }] of replicas.entries())
      await eventually(async () => admin.cluster('REPLICATE', await masters[index].admin.cluster('MYID')));
    for (const { admin } of nodes)
      await eventually(async () => expect(await admin.cluster('INFO')).toContain('cluster_state:ok'));
    for (const master of masters) await untilReplicated(master, 1);
    await eventually(async () => expect((await nodes[0].admin.cluster('NODES')).match(/slave/g)).toHaveLength(2));

    const runners = [];
    for (const [name, driver] of Object.entries(DRIVERS)) {
      const runner = runnerOn(await driver.cluster(nodes[0]), {}, { prefix: `${name}:` });
      runners.push(runner);
      await expectToWaitFor(replicas, runner.run, 'first');
      const stranded = await Promise.all(times(20, (key) => strand(runner.run, key)));
      await eventually(async () => expect(await unsettledKeys(runner)).toEqual(stranded.sort()));
    }

    // Only the keys of the master that has lost its replica are refused.
    await replicas[1].stop();
    await Promise.all(
      runners.map(async ({ run }) => {
        const outcomes = times(20, (key) => run(call(`late ${key}`), () => 'ran').catch(({ code }) => code));
        expect(new Set(await Promise.all(outcomes))).toEqual(new Set(['ran', 'store-unavailable']));
      }),
    );
  });

  test.each([1, 2])(
    'a planned Sentinel failover under load, with %i replicas, doubles nothing and leaves nothing unknown',
    { timeout: 120_000 },
    async (replicaCount) => {
      const { master } = await masterWithReplicas(replicaCount);
      const sentinel = await startSentinel(master.port);
      onTestFinished(sentinel.stop);
      const sentinelAdmin = DRIVERS.ioredis.single(sentinel);
      await eventually(async () => {
        const known = await sentinelAdmin.call('SENTINEL', 'REPLICAS', 'main');
        expect(JSON.stringify(known).match(/"master-link-status"\W+ok/g)).toHaveLength(replicaCount);
      });

      const runs = new Map();
      const pay = ({ run }, key) =>
        run(call(key), () => {
          runs.set(key, (runs.get(key) ?? 0) + 1);
          return key;
        });
      const keys = [];
      let isLoaded = true;
      onTestFinished(() => {
        isLoaded = false;
      });
      const apps = [];
      for (const [name, driver] of Object.entries(DRIVERS))
        apps.push({ name, paid: 0, ...runnerOn(await driver.sentinel(sentinel), { leaseMs: 5000 }) });
      async function keepPaying(app) {
        for (; isLoaded; await sleep(20)) {
          const key = `${app.name} ${keys.length}`;
          keys.push(key);
          if (await pay(app, key).catch(() => false)) app.paid++;
        }
      }
      async function untilEachHasPaidMore() {
        for (const app of apps) {
          const goal = app.paid + 30;
          await eventually(() => expect(app.paid, app.name).toBeGreaterThan(goal));
        }
      }
      const load = apps.flatMap((app) => times(4, () => keepPaying(app)));

      await untilEachHasPaidMore();
      await sentinelAdmin.call('SENTINEL', 'FAILOVER', 'main');
      // The old master takes writes for some ten seconds more, until Sentinel makes it a replica and they are lost.
      await eventually(async () => expect(await master.admin.info('replication')).toContain('master_link_status:up'));
      await untilEachHasPaidMore();
      isLoaded = false;
      await Promise.all(load);

      const toRetry = keys.entries();
      await Promise.all(
        times(20, async () => {
          for (const [index, key] of toRetry) expect(await eventually(() => pay(apps[index % 2], key))).toBe(key);
        }),
      );
      expect(keys.filter((key) => runs.get(key) !== 1)).toEqual([]);
      expect(await apps[0].unsettled()).toEqual([]);
    },
  );
});
