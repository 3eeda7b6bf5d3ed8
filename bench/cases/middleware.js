// The server's CPU for a keyed first request, with `idempotent` and without, over loopback with 20 in flight.
import { fork } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import pg from 'pg';
import { Pool } from 'undici';
import { startPostgres, startRedis } from '../../test/support/services.js';
import { median, ROUNDS, ratePerSecond } from '../rounds.js';

export const rows = [];

const line = (index) => ({ sku: `sku-${index}`, quantity: 1 + (index % 7), note: 'gift wrap, no receipt' });
const order = (lines) =>
  JSON.stringify({
    customer: 'cus_123',
    amount: 4200,
    lines: Array.from({ length: lines }, (_, index) => line(index)),
  });
const BODIES = { small: order(0), '60 kB': order(1000) };

const SETUPS = [
  { framework: 'Express', store: 'memory' },
  { framework: 'Express', store: 'memory', isParserLast: true },
  { framework: 'Express', store: 'memory', size: '60 kB' },
  { framework: 'Fastify', store: 'memory' },
  { framework: 'Hono', store: 'memory' },
  { framework: 'Express', store: 'Redis' },
  { framework: 'Express', store: 'PostgreSQL' },
  { framework: 'Express', store: 'transact' },
];

async function startServer(setup) {
  const child = fork(new URL('../payment-server.js', import.meta.url), [JSON.stringify(setup)]);
  const client = new Pool(`http://127.0.0.1:${(await once(child, 'message'))[0]}`);
  async function cpuMicros() {
    child.send('cpu');
    const [{ user, system }] = await once(child, 'message');
    return user + system;
  }
  async function microsPerRequest(ms) {
    const before = await cpuMicros();
    let requests = 0;
    async function post() {
      const headers = { 'content-type': 'application/json', 'idempotency-key': randomUUID(), 'x-user': 'alice' };
      const { statusCode, body } = await client.request({
        method: 'POST',
        path: '/pay',
        headers,
        body: BODIES[setup.size ?? 'small'],
      });
      if (statusCode !== 201) throw new Error(await body.text());
      await body.dump();
      requests++;
    }
    await ratePerSecond(post, 20, ms);
    return ((await cpuMicros()) - before) / requests;
  }
  await microsPerRequest(setup.size ? 1000 : 3000);
  return { microsPerRequest, stop: () => client.close().then(() => child.disconnect()) };
}

export async function report() {
  const [redis, postgres] = [await startRedis(), await startPostgres()];
  const admin = new pg.Pool({ connectionString: postgres.url });
  await admin.query('CREATE TABLE ledger (cents integer)').finally(() => admin.end());
  const urls = { Redis: redis.url, PostgreSQL: postgres.url, transact: postgres.url };
  const lines = ['| Framework | Store | Body | Bare | With `idempotent` | Ratio |\n|---|---|---|---|---|---|'];
  for (const setup of SETUPS) {
    const { framework, store, size = 'small', isParserLast } = setup;
    const bare = await startServer({ ...setup, url: urls[store], isBare: true });
    const ours = await startServer({ ...setup, url: urls[store] });
    const rounds = [];
    for (let round = 0; round < ROUNDS; round++)
      rounds.push([await bare.microsPerRequest(), await ours.microsPerRequest()]);
    await Promise.all([bare.stop(), ours.stop()]);
    const [bareMicros, ourMicros] = [0, 1].map((column) => median(rounds.map((round) => round[column])));
    const name = isParserLast ? `${framework}, before the parser` : framework;
    lines.push(
      `| ${name} | ${store} | ${size} | ${Math.round(bareMicros)} µs | ${Math.round(ourMicros)} µs | ${(ourMicros / bareMicros).toFixed(2)}× |`,
    );
  }
  await Promise.all([redis.stop(), postgres.stop()]);
  return lines;
}
