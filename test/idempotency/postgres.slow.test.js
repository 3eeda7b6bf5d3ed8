// postgresStore on a real PostgreSQL, when the network, the pool or the handler misbehaves.
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { classify } from 'secondwind';
import { createIdempotency } from 'secondwind/idempotency';
import { postgresStore } from 'secondwind/postgres';
import { storeContract } from 'secondwind/testing';
import { beforeAll, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { rejection, times } from '../support/helpers.js';
import { latch } from '../support/raw-client.js';
import { hasPgBouncer, hasPostgres, startPgBouncer, startPostgres, startProcess } from '../support/services.js';
import { startProxy } from '../support/tcp-proxy.js';

const LEASE_MS = 700;
const SEVERAL_LEASES_MS = 3 * LEASE_MS;
const METHODS = ['run', 'transact'];

const call = (key) => ({ key: `${key}`, scope: 'test' });
const eventually = (check) => vi.waitFor(check, { timeout: 15_000, interval: 20 });

describe.skipIf(!hasPostgres)('postgresStore', () => {
  let server;
  /** The test's own view of the database, which no fault touches. */
  let admin;
  /** Each test has a schema of its own, with the store's table in it and one for the handlers' effects. */
  let table;
  let effects;
  let schemas = 0;

  beforeAll(async () => {
    server = await startPostgres();
    admin = new pg.Pool({ connectionString: server.url }).on('error', () => {});
    return () => admin.end().then(server.stop);
  });
  beforeEach(async () => {
    const schema = `test_${schemas++}`;
    [table, effects] = [`${schema}.records`, `${schema}.effects`];
    await admin.query(`CREATE SCHEMA ${schema}; CREATE TABLE ${effects} (n int)`);
  });

  const count = async (from) => (await admin.query(`SELECT count(*)::int AS n FROM ${from}`)).rows[0].n;
  const insertEffect = (tx, n = 1) => tx.query(`INSERT INTO ${effects} VALUES ($1)`, [n]);

  /** What one process of an application has: a pool, a store on it, and `run` and `transact`. */
  function application({ pool: poolOptions, ...options } = {}) {
    const pool = new pg.Pool({ connectionString: server.url, ...poolOptions }).on('error', () => {});
    onTestFinished(() => void pool.end());
    const store = postgresStore(pool, { table });
    return { pool, store, ...createIdempotency({ store, onError() {}, ...options }) };
  }

  async function applicationBehindProxy(options) {
    const proxy = await startProxy(server.url);
    onTestFinished(proxy.stop);
    return { proxy, ...application({ ...options, pool: { connectionString: proxy.url, ...options?.pool } }) };
  }

  /** Sets the store up and lets its first purge pass, so that only the test's own calls use the pool. */
  async function warmUp({ store }) {
    await store.setUp();
    await store.purge();
  }

  describe('a key whose handler never ran is free again', () => {
    test('when the answer to its claim is lost', async () => {
      const { proxy, run } = await applicationBehindProxy({ leaseMs: LEASE_MS });
      const work = vi.fn(() => 'ran');
      proxy.intercept(/INSERT INTO/, (link, bytes) => link.loseAnswerTo(bytes));
      expect((await rejection(run(call('k'), work))).code).toBe('store-unavailable');
      expect(work).not.toHaveBeenCalled();
      expect(await eventually(() => run(call('k'), work))).toBe('ran');
    });

    test('when its claim lands after the connection was cut, and after the first try to take it back', async () => {
      const { proxy, run, drain } = await applicationBehindProxy({ leaseMs: LEASE_MS });
      const holding = proxy.intercept(/INSERT INTO/, (link, bytes) => link.holdBack(bytes));
      expect((await rejection(run(call('k'), () => 'early'))).code).toBe('store-unavailable');
      await drain?.();
      // The trigger proves that the claim did land, however soon it is taken back.
      await admin.query(`CREATE FUNCTION ${table}() RETURNS trigger LANGUAGE plpgsql
          AS 'BEGIN INSERT INTO ${effects} VALUES (1); RETURN NULL; END';
        CREATE TRIGGER landed AFTER INSERT ON ${table} FOR EACH ROW EXECUTE FUNCTION ${table}()`);
      await (await holding)();
      await eventually(async () => expect(await count(effects)).toBe(1));
      expect(await eventually(() => run(call('k'), () => 'ran'))).toBe('ran');
    });
  });

  describe('one connection that goes silent', () => {
    const silence = (link) => link.silence();
    const STAGES = { connecting: /user\0test/, 'set-up': /CREATE TABLE/, 'a claim': /INSERT INTO/ };

    describe.each(METHODS)('under %s', (method) => {
      test.each(Object.keys(STAGES))('during %s costs only its own call', async (stage) => {
        // Only pg can give up on connecting, so in that case the pool needs room for a second connection.
        const pool = { max: stage === 'connecting' ? 2 : 1 };
        const app = await applicationBehindProxy({ pool, leaseMs: LEASE_MS, storeTimeoutMs: 400 });
        const silenced = app.proxy.intercept(STAGES[stage], silence);
        const work = vi.fn(() => 'ran');
        expect((await rejection(app[method](call('first'), work))).code).toBe('store-unavailable');
        await silenced;
        expect(work).not.toHaveBeenCalled();
        for (const key of ['other', 'first']) expect(await eventually(() => app[method](call(key), work))).toBe('ran');
      });
    });

    test('during a result does not lose that result', async () => {
      const { proxy, run } = await applicationBehindProxy({ pool: { max: 1 }, storeTimeoutMs: 500 });
      const silenced = proxy.intercept(/the receipt/, silence);
      expect(await eventually(() => run(call('k'), () => 'the receipt'))).toBe('the receipt');
      await silenced;
      expect(await eventually(() => run(call('k'), () => 'again'))).toBe('the receipt');
    });

    test("during a transaction's result commits nothing, and frees the key", async () => {
      const { proxy, transact } = await applicationBehindProxy({ pool: { max: 1 }, leaseMs: LEASE_MS });
      const pay = () => transact(call('k'), ({ tx }) => insertEffect(tx).then(() => 'the receipt'));
      proxy.intercept(/the receipt/, silence);
      expect((await rejection(pay())).code).toBe('store-unavailable');
      expect([await eventually(pay), await count(effects)]).toEqual(['the receipt', 1]);
    });
  });

  describe('a pool with no connection to spare', () => {
    test.each(METHODS)('keeps at most one waiter for 200 refused calls of %s, which never run', async (method) => {
      const app = application({ pool: { max: 1 }, storeTimeoutMs: 300 });
      await warmUp(app);
      const hog = await app.pool.connect();
      const work = vi.fn();
      const errors = await Promise.all(times(200, (key) => rejection(app[method](call(key), work))));
      const { waitingCount } = app.pool;
      hog.release();
      expect(new Set(errors.map(({ code }) => code))).toEqual(new Set(['store-unavailable']));
      expect(waitingCount).toBeLessThanOrEqual(1);

      await eventually(() => app[method](call('later'), () => 'ran'));
      await app.drain();
      expect(work).not.toHaveBeenCalled();
      await eventually(async () => expect(await count(table)).toBe(1));
    });

    test.each([1, 3])('neither makes a live handler look crashed nor loses its result, with max %i', async (max) => {
      const busy = application({ pool: { max }, leaseMs: LEASE_MS });
      const rival = application({ leaseMs: LEASE_MS });
      await warmUp(busy);
      const answers = new Set();
      let hogs;
      const result = await busy.run(call('k'), async () => {
        hogs = await Promise.all(times(max, () => busy.pool.connect()));
        for (const end = Date.now() + SEVERAL_LEASES_MS; Date.now() < end; await sleep(50))
          answers.add((await rejection(rival.run(call('k'), () => 'again'))).code);
        return 'first';
      });
      const replayed = await rival.run(call('k'), () => 'again').catch((error) => error.code);
      for (const hog of hogs) hog.release();
      expect([result, replayed, ...answers]).toEqual(['first', 'first', 'in-progress']);
    });
  });

  describe('a transaction', () => {
    test('is given up by a frozen process, which acknowledges nothing when it wakes', async () => {
      const script = `import pg from 'pg';
        import { once } from 'node:events';
        import { createIdempotency } from 'secondwind/idempotency';
        import { postgresStore } from 'secondwind/postgres';
        const store = postgresStore(new pg.Pool({ connectionString: '${server.url}' }), { table: '${table}' });
        await createIdempotency({ store, leaseMs: ${LEASE_MS}, onError() {} })
          .transact({ key: 'k', scope: 'test' }, async ({ tx }) => {
            await tx.query('INSERT INTO ${effects} VALUES (1)');
            console.log('halfway');
            await once(process.stdin, 'data');
          })
          .then(() => console.log('acknowledged'), (error) => console.log(error.code));`;
      const frozen = await startProcess(process.execPath, ['--input-type=module', '-e', script], /halfway/);
      onTestFinished(() => frozen.stop());
      frozen.child.kill('SIGSTOP');

      const { transact } = application();
      await eventually(() => transact(call('k'), ({ tx }) => insertEffect(tx, 2).then(() => 'ran')));
      frozen.child.kill('SIGCONT');
      frozen.child.stdin.write('go on');
      await eventually(() => expect(frozen.output()).toBe('halfway\nstore-unavailable\n'));
      expect((await admin.query(`SELECT n FROM ${effects}`)).rows).toEqual([{ n: 2 }]);
    });

    test('lasts while its live handler idles, or runs one query, for several leases', async () => {
      const { transact } = application({ leaseMs: LEASE_MS, storeTimeoutMs: 2 * LEASE_MS });
      const delays = {
        idle: () => sleep(SEVERAL_LEASES_MS),
        query: (tx) => tx.query('SELECT pg_sleep($1)', [SEVERAL_LEASES_MS / 1000]),
      };
      await Promise.all(
        Object.entries(delays).map(([key, delay]) =>
          transact(call(key), async ({ tx }) => {
            await delay(tx);
            await insertEffect(tx);
          }),
        ),
      );
      expect(await count(effects)).toBe(2);
    });

    test("frees its key and its connection when it rolls back under the handler's stuck query", async () => {
      const { transact } = application({ pool: { max: 1 } });
      const sleepers = () => count("pg_stat_activity WHERE wait_event = 'PgSleep'");
      const failure = new Error('gave up');
      const stuck = transact(call('k'), async ({ tx }) => {
        await insertEffect(tx);
        tx.query('SELECT pg_sleep(50)').catch(() => {});
        await eventually(async () => expect(await sleepers()).toBe(1));
        throw failure;
      });
      expect(await rejection(stuck)).toBe(failure);
      expect(await eventually(() => transact(call('k'), () => 'ran'))).toBe('ran');
      expect([await sleepers(), await count(effects)]).toEqual([0, 0]);
    });

    test.each(['SELECT 1; ROLLBACK', '/* a comment */ ROLLBACK', 'SELECT 1; ROLLBACK; BEGIN'])(
      'is not acknowledged when its handler ends it with %j',
      async (trick) => {
        const { transact } = application();
        const tricky = transact(call('k'), async ({ tx }) => {
          await insertEffect(tx);
          await tx.query(trick);
        });
        expect((await rejection(tricky)).message).toContain('use a SAVEPOINT');
        expect([await count(effects), await count(table)]).toEqual([0, 0]);
        expect(await transact(call('k'), () => 'ran')).toBe('ran');
      },
    );
  });

  describe('isolation', () => {
    const defaultingTo = (level) => ({ options: `-c default_transaction_isolation=${level.replace(' ', '\\ ')}` });
    const levelOf = async (db) => (await db.query('SHOW transaction_isolation')).rows[0].transaction_isolation;

    /** Sixty keys at once, and then their replays. */
    async function expectNoConflicts(app, method, level) {
      await warmUp(app);
      const work = vi.fn(async ({ tx }) => {
        await insertEffect(tx ?? app.pool);
        return levelOf(tx ?? app.pool);
      });
      for (const round of ['first', 'replay']) {
        const outcomes = await Promise.all(times(60, (key) => app[method](call(key), work).catch(String)));
        expect(new Set(outcomes), round).toEqual(new Set([level]));
      }
      expect([work.mock.calls.length, await count(effects)]).toEqual([60, 60]);
    }

    test.each([
      ['serializable', 'serializable'],
      ['SERIALIZABLE', 'serializable'],
      ['repeatable read', 'repeatable read'],
      ['RepeatableRead', 'repeatable read'],
      ['REPEATABLE_READ', 'repeatable read'],
    ])('distinct keys do not conflict under the option %j', (isolation, level) =>
      expectNoConflicts(application({ isolation, storeTimeoutMs: 10_000 }), 'transact', level),
    );

    describe.each(['serializable', 'repeatable read'])('when the default is %s', (level) => {
      test.each(METHODS)('distinct keys do not conflict under %s', (method) =>
        expectNoConflicts(application({ pool: defaultingTo(level), storeTimeoutMs: 10_000 }), method, level),
      );
    });

    test("a serialization failure at COMMIT is the database's own retryable error", async () => {
      const onError = vi.fn();
      const { transact, pool } = application({ pool: defaultingTo('serializable'), onError });
      // Each side reads what the other writes. The rival commits once the handler's record has been written.
      const rival = await admin.connect();
      const readAndWrite = `INSERT INTO ${effects} SELECT count(*) FROM ${effects}`;
      await rival.query(`BEGIN ISOLATION LEVEL SERIALIZABLE; ${readAndWrite}`);
      pool.once('connect', (client) => {
        const query = client.query.bind(client);
        client.query = (statement, ...rest) =>
          (statement.text ?? statement) === 'COMMIT'
            ? rival.query('COMMIT').then(() => query(statement, ...rest))
            : query(statement, ...rest);
      });
      onTestFinished(() => rival.release(true));
      const attempt = () => transact(call('k'), ({ tx }) => tx.query(readAndWrite).then(() => 'ran'));

      const error = await rejection(attempt());
      expect(error).toBeInstanceOf(pg.DatabaseError);
      expect([error.code, classify(error).kind, await count(effects)]).toEqual(['40001', 'transient', 1]);
      expect([await attempt(), await count(effects)]).toEqual(['ran', 2]);
      expect(onError).not.toHaveBeenCalled();
    });
  });

  test.each([
    ['constraint', '23505', () => `ALTER TABLE ${effects} ADD UNIQUE (n) DEFERRABLE INITIALLY DEFERRED`],
    [
      'trigger',
      'P0001',
      () => `CREATE FUNCTION ${effects}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'unbalanced'; END $$;
        CREATE CONSTRAINT TRIGGER balanced AFTER INSERT ON ${effects} DEFERRABLE INITIALLY DEFERRED
          FOR EACH ROW EXECUTE FUNCTION ${effects}()`,
    ],
  ])("a deferred %s that rejects the COMMIT is the database's own permanent error", async (_, code, definition) => {
    await admin.query(definition());
    const onError = vi.fn();
    const { transact } = application({ onError });
    const error = await rejection(
      transact(call('k'), ({ tx }) => tx.query(`INSERT INTO ${effects} VALUES (1), (1)`).then(() => 'ran')),
    );
    expect(error).toBeInstanceOf(pg.DatabaseError);
    expect([error.code, classify(error).kind]).toEqual([code, 'permanent']);
    expect([await count(effects), await count(table)]).toEqual([0, 0]);
    expect(onError).not.toHaveBeenCalled();
  });

  describe.each(METHODS)('%s', (method) => {
    test.each([
      ['leave everything as text', String],
      ['wrap everything', (text) => ({ text })],
    ])("is not misled by a pool's type parsers that %s", async (_, parse) => {
      const app = application({ pool: { types: { getTypeParser: () => parse } } });
      const first = await app[method](call('k'), async ({ tx }) => ({
        row: (await (tx ?? app.pool).query('SELECT 1 AS n')).rows[0],
        duplicate: (await rejection(app[method](call('k'), () => 'again'))).code,
      }));
      expect(first).toEqual({ row: { n: parse('1') }, duplicate: 'in-progress' });
      expect(await app[method](call('k'), () => 'again')).toEqual(first);
    });

    test('survives DISCARD ALL on its connection', async () => {
      const app = application({ pool: { max: 1 } });
      await app[method](call('before'), () => 'first');
      await app.pool.query('DISCARD ALL');
      expect(await app[method](call('after'), () => 'second')).toBe('second');
      expect(await app[method](call('before'), () => 'again')).toBe('first');
    });
  });

  test('concurrent calls share statements', async () => {
    const app = application({ storeTimeoutMs: 10_000 });
    await warmUp(app);
    // The rows that one statement wrote have the same transaction id, which is `xmin`.
    const writers = () => count(`(SELECT DISTINCT xmin::text FROM ${table}) AS writers`);
    const finish = latch();
    const work = vi.fn(() => finish.opened);
    const calls = times(100, (key) => app.run(call(key), () => work().then(() => key)));
    await eventually(() => expect(work).toHaveBeenCalledTimes(100));
    const claimStatements = await writers();
    finish.open();
    expect(await Promise.all(calls)).toEqual(times(100, Number));
    expect(claimStatements).toBeLessThanOrEqual(10);
    expect(await writers()).toBeLessThanOrEqual(10);
  });

  describe.skipIf(!hasPgBouncer)('through PgBouncer in transaction mode', () => {
    let bouncer;
    beforeAll(async () => {
      bouncer = await startPgBouncer(server.port);
      return bouncer.stop;
    });
    const bounced = (options) => application({ pool: { connectionString: bouncer.url }, ...options });

    for (const { name, run } of storeContract(() => bounced().store)) test(name, run);

    test.each(METHODS)('two pools %s 30 keys × 4 concurrent duplicates exactly 30 times', async (method) => {
      const onError = vi.fn();
      const apps = times(2, () => bounced({ onError, waitMs: 20_000, storeTimeoutMs: 10_000 }));
      const attempt = (key, copy) =>
        apps[copy % 2][method](call(key), ({ tx }) => insertEffect(tx ?? admin, key).then(() => key));
      const results = await Promise.all(times(30, (key) => Promise.all(times(4, (copy) => attempt(key, copy)))));
      expect(results).toEqual(times(30, (key) => [key, key, key, key]));
      // A lone call is the kind whose statements would be prepared.
      for (const key of times(10, (index) => 30 + index)) expect(await attempt(key, key)).toBe(key);
      expect(await count(effects)).toBe(40);
      expect(onError).not.toHaveBeenCalled();
    });
  });
});
