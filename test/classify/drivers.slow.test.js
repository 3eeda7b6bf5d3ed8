// Errors provoked from the real drivers and servers.
import { status } from '@grpc/grpc-js';
import Redis from 'ioredis';
import mysql from 'mysql2/promise';
import pg from 'pg';
import { createClient } from 'redis';
import { classify } from 'secondwind';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { grpcClient, serveGrpc } from '../support/grpc.js';
import { rejection } from '../support/helpers.js';
import {
  freePort,
  hasMariaDb,
  hasPostgres,
  hasRedis,
  startMariaDb,
  startPostgres,
  startRedis,
} from '../support/services.js';

const NOT_APPLIED = { kind: 'transient', mayHaveApplied: false };
const UNKNOWN_OUTCOME = { kind: 'transient', mayHaveApplied: true };
const PERMANENT = { kind: 'permanent' };
const ignore = () => {};

async function expectVerdict(failing, verdict) {
  const error = await rejection(failing);
  expect.soft(classify(error), `${error.name} ${error.code} ${error.errno} ${error.message}`).toMatchObject(verdict);
}

function useServer(start) {
  const holder = {};
  beforeAll(async () => void Object.assign(holder, await start()));
  afterAll(() => holder.stop?.());
  return holder;
}

/** Each takes one row, and then asks for the other's. */
async function deadlock(one, other) {
  const take = (db, id) => db.query(`update items set n = n + 1 where id = ${id}`);
  await Promise.all([one.query('begin'), other.query('begin')]);
  await Promise.all([take(one, 1), take(other, 2)]);
  return Promise.all([take(one, 2), take(other, 1)]);
}

const ITEMS = ['create table items (id int primary key, n int)', 'insert into items values (1, 0), (2, 0)'];

describe.skipIf(!hasPostgres)('pg', () => {
  const server = useServer(startPostgres);
  async function connect(connectionString = server.url) {
    const client = new pg.Client({ connectionString }).on('error', ignore);
    await client.connect();
    onTestFinished(() => client.end());
    return client;
  }

  test('mistakes are permanent', async () => {
    const db = await connect();
    for (const sql of ITEMS) await db.query(sql);
    for (const sql of [ITEMS[1], 'selec', 'select 1 / 0', 'set statement_timeout = 1; select pg_sleep(5)'])
      await expectVerdict(db.query(sql), PERMANENT);
    await expectVerdict(connect(server.url.replace('test@', 'nobody@')), PERMANENT);
  });

  test('a serialization failure and a lock that is taken were not applied', async () => {
    const [one, other] = [await connect(), await connect()];
    await one.query('begin isolation level serializable; select * from items');
    await other.query('update items set n = 5');
    await expectVerdict(one.query('update items set n = 6'), NOT_APPLIED);
    await other.query('begin; lock items');
    await expectVerdict(one.query('rollback; begin; lock items nowait'), NOT_APPLIED);
  });

  test('nor was a deadlock', async () => expectVerdict(deadlock(await connect(), await connect()), NOT_APPLIED));

  test('a restart leaves the outcome unknown, and the dead client says so', async () => {
    const db = await connect();
    const running = expectVerdict(db.query('select pg_sleep(50)'), UNKNOWN_OUTCOME);
    await server.restart();
    await running;
    await expectVerdict(db.query('select 1'), { kind: 'transient' });
    await expectVerdict(connect(`postgres://test@127.0.0.1:${await freePort()}/x`), NOT_APPLIED);
  });
});

describe.skipIf(!hasMariaDb)('mysql2', () => {
  const server = useServer(startMariaDb);
  async function connect(url = server.url) {
    const connection = await mysql.createConnection(url);
    onTestFinished(() => connection.destroy());
    return connection.on('error', ignore);
  }

  test('mistakes are permanent', async () => {
    const db = await connect();
    for (const sql of ITEMS) await db.query(sql);
    for (const sql of [
      ITEMS[1],
      'selec',
      'select * from absent',
      'select absent from items',
      'insert into items values (null, 1)',
      "insert into items values (9, 'x')",
    ])
      await expectVerdict(db.query(sql), PERMANENT);
    await expectVerdict(connect(server.url.replace('root@', 'root:wrong@')), PERMANENT);
  });

  test('a deadlock was not applied', async () =>
    expectVerdict(deadlock(await connect(), await connect()), NOT_APPLIED));

  test('nor was a lock timeout, or a refused connection', async () => {
    const [one, other] = [await connect(), await connect()];
    await one.query('begin');
    await one.query('update items set n = 9');
    await other.query('set innodb_lock_wait_timeout = 0');
    await expectVerdict(other.query('update items set n = 8'), NOT_APPLIED);
    await expectVerdict(connect(`mysql://root@127.0.0.1:${await freePort()}`), NOT_APPLIED);
  });

  test('a lost connection leaves the outcome unknown', async () => {
    const db = await connect();
    await expectVerdict((await connect()).query('kill connection_id()'), UNKNOWN_OUTCOME);
    const running = expectVerdict(db.query('select sleep(50)'), UNKNOWN_OUTCOME);
    await server.stop();
    await running;
    await expectVerdict(db.query('select 1'), { kind: 'transient' });
  });
});

describe.skipIf(!hasRedis).each([
  [
    'ioredis',
    async (url) => {
      const client = new Redis(url, { lazyConnect: true, maxRetriesPerRequest: 0 }).on('error', ignore);
      onTestFinished(() => client.disconnect());
      await client.connect();
      return (...args) => client.call(...args);
    },
  ],
  [
    'node-redis',
    async (url) => {
      const client = await createClient({ url, disableOfflineQueue: true }).on('error', ignore).connect();
      onTestFinished(() => client.destroy());
      return (...args) => client.sendCommand(args);
    },
  ],
])('%s', (_, connect) => {
  const server = useServer(() => startRedis({ flags: ['--busy-reply-threshold', '10'] }));

  test('mistakes are permanent', async () => {
    const send = await connect(server.url);
    await send('SET', 'text', 'a');
    await expectVerdict(send('LPUSH', 'text', 'b'), PERMANENT);
    await send('XGROUP', 'CREATE', 'stream', 'group', '$', 'MKSTREAM');
    await expectVerdict(send('XGROUP', 'CREATE', 'stream', 'group', '$'), PERMANENT);
    await send('ACL', 'SETUSER', 'reader', 'on', 'nopass', '+get');
    await send('AUTH', 'reader', 'any');
    await expectVerdict(send('SET', 'text', 'b'), PERMANENT);
  });

  test('a replica, or a server that is busy, applied nothing', async () => {
    const [send, other] = [await connect(server.url), await connect(server.url)];
    await send('REPLICAOF', '127.0.0.1', `${await freePort()}`);
    await expectVerdict(send('SET', 'a', '1'), NOT_APPLIED);
    await send('REPLICAOF', 'NO', 'ONE');
    const script = other('EVAL', 'while true do end', '0').catch(ignore);
    await expect.poll(() => send('GET', 'a').catch(classify)).toMatchObject(NOT_APPLIED);
    await Promise.all([send('SCRIPT', 'KILL'), script]);
  });

  test('a lost connection leaves the outcome unknown', async () => {
    const [send, other] = [await connect(server.url), await connect(server.url)];
    const running = expectVerdict(send('BLPOP', 'list', '50'), UNKNOWN_OUTCOME);
    await expect.poll(() => other('INFO', 'clients')).toContain('blocked_clients:1');
    await server.stop();
    await running;
    await expectVerdict(send('GET', 'a'), { kind: 'transient' });
  });
});

describe('@grpc/grpc-js', () => {
  const TRANSIENT = ['UNAVAILABLE', 'ABORTED', 'RESOURCE_EXHAUSTED', 'DEADLINE_EXCEEDED'];

  test.each(Object.keys(status).filter((name) => status[name] > 0))('%s', async (name) => {
    const { send } = grpcClient((await serveGrpc(status[name])).port);
    await expectVerdict(send('Get'), {
      ...(TRANSIENT.includes(name) ? UNKNOWN_OUTCOME : PERMANENT),
      throttled: name === 'RESOURCE_EXHAUSTED',
    });
  });

  test('no server, or none in time, proves nothing', async () => {
    await expectVerdict(grpcClient(await freePort()).send('Get'), UNKNOWN_OUTCOME);
    await expectVerdict(
      grpcClient((await serveGrpc('hang')).port).send('Get', {}, { deadline: Date.now() + 50 }),
      UNKNOWN_OUTCOME,
    );
  });
});
