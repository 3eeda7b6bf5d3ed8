// First requests a second through postgresStore, beside the two statements that a team would write by hand.
import { hash, randomUUID } from 'node:crypto';
import pg from 'pg';
import { postgresStore } from '../../dist/esm/adapters/postgres.js';
import { createIdempotency } from '../../dist/esm/idempotency/index.js';
import { startPostgres } from '../../test/support/services.js';
import { median, ROUNDS, ratePerSecond } from '../rounds.js';

export const rows = [];

const payload = { customer: 'cus_123', currency: 'eur', amount: 4200 };
const receipt = { id: 'ch_123', ...payload };

async function byHand(db, work) {
  const key = randomUUID();
  const fingerprint = hash('sha256', JSON.stringify(payload));
  await db.query('INSERT INTO by_hand (key, fingerprint) VALUES ($1, $2) ON CONFLICT DO NOTHING', [key, fingerprint]);
  await db.query('UPDATE by_hand SET result = $2 WHERE key = $1', [key, JSON.stringify(await work(db))]);
}

async function inTransaction(pool, work) {
  const client = await pool.connect();
  await client.query('BEGIN');
  await work(client);
  await client.query('COMMIT');
  client.release();
}

const pay = (db) => db.query('INSERT INTO ledger VALUES (1)').then(() => receipt);

async function measure(fsync) {
  const { url, stop } = await startPostgres({ fsync });
  const pool = new pg.Pool({ connectionString: url, max: 10 });
  await pool.query('CREATE TABLE by_hand (key text PRIMARY KEY, fingerprint text, result text)');
  await pool.query('CREATE TABLE ledger (cents integer)');
  const { run, transact } = createIdempotency({ store: postgresStore(pool), storeTimeoutMs: 60_000 });
  const call = () => ({ key: randomUUID(), scope: 'user-1', payload });
  const pairs = {
    run: [() => run(call(), () => receipt), () => byHand(pool, () => receipt)],
    transact: [() => transact(call(), ({ tx }) => pay(tx)), () => inTransaction(pool, (client) => byHand(client, pay))],
  };
  const lines = [];
  for (const [name, inFlight] of [
    ['run', 1],
    ['run', 5],
    ['run', 50],
    ['run', 1000],
    ['transact', 1],
    ['transact', 50],
  ]) {
    const [ours, theirs] = [[], []];
    for (let round = 0; round <= ROUNDS; round++) {
      ours.push(await ratePerSecond(pairs[name][0], inFlight));
      theirs.push(await ratePerSecond(pairs[name][1], inFlight));
    }
    // The first round warms up.
    const [ourRate, theirRate] = [ours, theirs].map((rates) => Math.round(median(rates.slice(1))));
    lines.push(
      `| ${name} | ${fsync ? 'on' : 'off'} | ${inFlight} | ${ourRate} | ${theirRate} | ${(ourRate / theirRate).toFixed(2)}× |`,
    );
  }
  await pool.end();
  await stop();
  return lines;
}

export const report = async () => [
  '| Call | fsync | In flight | postgresStore, a second | By hand | Ratio |\n|---|---|---|---|---|---|',
  ...(await measure(true)),
  ...(await measure(false)),
];
