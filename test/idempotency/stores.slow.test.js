import { PGlite } from '@electric-sql/pglite';
import { Cluster, Redis } from 'ioredis';
import pg from 'pg';
import { createClient, createCluster } from 'redis';
import { createIdempotency } from 'secondwind/idempotency';
import { postgresStore } from 'secondwind/postgres';
import { redisStore } from 'secondwind/redis';
import { storeContract } from 'secondwind/testing';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { rejection, times } from '../support/helpers.js';
import { freePort, hasPostgres, hasRedis, startPostgres, startRedis } from '../support/services.js';

const call = (key) => ({ key, scope: 'test' });

function passesContract(name, getStore, options) {
  describe(name, () => {
    for (const { name, run } of storeContract(getStore, options)) test(name, run);
  });
}

describe.skipIf(!hasRedis)('redisStore', () => {
  const clients = {};
  const servers = [];
  beforeAll(async () => {
    servers.push(await startRedis());
    clients['node-redis'] = await createClient({ url: servers[0].url }).connect();
    clients.ioredis = new Redis(servers[0].url);

    const nodes = [];
    for (const slots of [
      [0, 8191],
      [8192, 16_383],
    ]) {
      const bus = await freePort();
      const server = await startRedis({ flags: ['--cluster-enabled', 'yes', '--cluster-port', bus] });
      const admin = new Redis(server.url);
      await admin.cluster('ADDSLOTSRANGE', ...slots);
      if (nodes[0]) await admin.cluster('MEET', '127.0.0.1', nodes[0].port, nodes[0].bus);
      servers.push(server);
      nodes.push({ ...server, bus, admin });
    }
    for (const { admin } of nodes) {
      await vi.waitFor(async () => expect(await admin.cluster('INFO')).toContain('cluster_state:ok'), 20_000);
      admin.disconnect();
    }
    clients['node-redis cluster'] = createCluster({ rootNodes: [{ url: nodes[0].url }] });
    await clients['node-redis cluster'].connect();
    clients['ioredis cluster'] = new Cluster([{ host: '127.0.0.1', port: nodes[0].port }]);
  });
  afterAll(async () => {
    for (const client of Object.values(clients)) await (client.destroy ?? client.disconnect).call(client);
    await Promise.all(servers.map(({ stop }) => stop()));
  });

  for (const name of ['node-redis', 'ioredis', 'node-redis cluster', 'ioredis cluster']) {
    passesContract(name, () => redisStore(clients[name]));
  }

  test('a record expires, and holds neither the key nor the scope', async () => {
    const { ioredis } = clients;
    await createIdempotency({ store: redisStore(ioredis, { prefix: 'p:' }) }).run(
      { key: 'SECRET', scope: 'SECRET', payload: 'SECRET' },
      () => 1,
    );
    const [key] = await ioredis.keys('p:*');
    expect(await ioredis.pttl(key)).toBeGreaterThan(86_000_000);
    expect(JSON.stringify([key, await ioredis.hgetall(key)])).not.toContain('SECRET');
  });

  test('a claim that lands after its time limit is taken back', async () => {
    const { run } = createIdempotency({ store: redisStore(clients.ioredis), storeTimeoutMs: 100, onError() {} });
    const work = vi.fn(() => 'done');
    servers[0].child.kill('SIGSTOP');
    const error = await rejection(run(call('late'), work));
    servers[0].child.kill('SIGCONT');
    expect([error.code, work.mock.calls.length]).toEqual(['store-unavailable', 0]);
    expect(await vi.waitFor(() => run(call('late'), work), 5000)).toBe('done');
  });
});

function behavesAsPostgres(getDb) {
  const count = async (table) => (await getDb().query(`SELECT count(*)::int AS n FROM ${table}`)).rows[0].n;
  passesContract('contract', () => postgresStore(getDb()));

  test('set-up is safe to run concurrently, in any schema', async () => {
    await getDb().query('CREATE SCHEMA "Billing"');
    await Promise.all(times(20, () => postgresStore(getDb(), { table: 'Billing.order' }).setUp()));
    expect(await count('"Billing"."order"')).toBe(0);
    expect(() => postgresStore(getDb(), { table: 'a"; DROP TABLE b' })).toThrow('table must be');
  });

  test('expired rows are purged, by a store in use too', async () => {
    const store = postgresStore(getDb(), { table: 'purged' });
    const fill = () =>
      getDb().query(`INSERT INTO purged SELECT n, 1, '', '', now(), now() FROM generate_series(1, 2500) n`);
    await store.setUp();
    await fill();
    await createIdempotency({ store }).run(call('live'), () => 1);
    await expect.poll(() => count('purged')).toBe(1);
    await fill();
    expect([await store.purge(), await count('purged')]).toEqual([2500, 1]);
  });

  test('transact commits the effect with the record, and a throw or a release leaves neither', async () => {
    await getDb().query('CREATE TABLE effects (n int)');
    const { transact } = createIdempotency({ store: postgresStore(getDb()), waitMs: 10_000 });
    const attempt = (then) =>
      transact(call('tx'), async (context) => then(context, await context.tx.query('INSERT INTO effects VALUES (1)')));
    const failure = new Error('halfway');
    expect(await rejection(attempt(() => Promise.reject(failure)))).toBe(failure);
    expect(await attempt(({ release }) => release() ?? 'nothing')).toBe('nothing');
    expect(await count('effects')).toBe(0);
    expect(new Set(await Promise.all(times(20, (index) => attempt(() => index)))).size).toBe(1);
    expect(await count('effects')).toBe(1);
  });

  test('a transaction that its handler has broken is not reported as done', async () => {
    const { transact } = createIdempotency({ store: postgresStore(getDb()), onError() {} });
    const swallowing = ({ tx }) => tx.query('SELECT 1/0').catch(() => 'fine');
    expect((await rejection(transact(call('broken'), swallowing))).cause.code).toBe('25P02');
  });

  test('a client kept past its transaction refuses queries', async () => {
    let kept;
    await createIdempotency({ store: postgresStore(getDb()) }).transact(call('kept'), ({ tx }) => {
      kept = tx;
    });
    await expect(kept.query('SELECT 1')).rejects.toThrow(/transaction/i);
  });
}

describe('postgresStore on PGlite', () => {
  let db;
  beforeAll(async () => {
    db = await PGlite.create();
    return () => db.close();
  });
  behavesAsPostgres(() => db);
});

describe.skipIf(!hasPostgres)('postgresStore on PostgreSQL', () => {
  let pool;
  beforeAll(async () => {
    const server = await startPostgres();
    pool = new pg.Pool({ connectionString: server.url }).on('error', () => {});
    return () => pool.end().then(server.stop);
  });
  behavesAsPostgres(() => pool);

  test('a duplicate of an open transaction is refused without waiting for it', async () => {
    const { transact, run } = createIdempotency({ store: postgresStore(pool) });
    const codes = await transact(call('open'), async () => [
      (await rejection(transact(call('open'), () => 1))).code,
      (await rejection(run(call('open'), () => 1))).code,
    ]);
    expect(codes).toEqual(['in-progress', 'in-progress']);
  });

  test('a connection lost in a transaction leaves the key free', async () => {
    const { transact } = createIdempotency({ store: postgresStore(pool), onError() {} });
    const losing = ({ tx }) => pool.query('SELECT pg_terminate_backend($1, 5000)', [tx.processID]).then(() => 'lost');
    expect((await rejection(transact(call('lost'), losing))).code).toBe('store-unavailable');
    expect(await transact(call('lost'), () => 'ran')).toBe('ran');
  });
});
