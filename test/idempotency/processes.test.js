import pg from 'pg';
import { createFetch, explain } from 'secondwind';
import { seededRandom } from 'secondwind/testing';
import { expect, onTestFinished, test } from 'vitest';
import { times } from '../support/helpers.js';
import { send } from '../support/raw-client.js';
import { freePort, hasPostgres, hasRedis, startPostgres, startProcess, startRedis } from '../support/services.js';

for (const [name, isInstalled, startStore] of [
  ['Redis', hasRedis, startRedis],
  ['PostgreSQL', hasPostgres, startPostgres],
]) {
  test.skipIf(!isInstalled)(
    `on ${name}, two processes run 100 keys × 50 concurrent duplicates exactly 100 times`,
    async () => {
      const store = await startStore();
      onTestFinished(store.stop);
      const servers = await Promise.all(
        times(2, () =>
          startProcess(process.execPath, ['test/idempotency/server-process.js', store.url], /(\S+) ready/),
        ),
      );
      onTestFinished(() => Promise.all(servers.map(({ stop }) => stop())));
      const urls = servers.map(({ match }) => match[1]);

      for (const group of times(20, Number)) {
        await Promise.all(
          times(5, async (index) => {
            const responses = await Promise.all(
              times(50, (copy) => send(urls[copy % 2], { key: `${group}-${index}` })),
            );
            const answers = new Set(
              responses.filter(({ status }) => status !== 409).map(({ status, text }) => `${status} ${text}`),
            );
            expect([...answers]).toEqual([expect.stringMatching(/^200 /)]);
          }),
        );
      }
      const runs = await Promise.all(urls.map(async (url) => (await fetch(`${url}/runs`)).json()));
      expect(runs[0] + runs[1]).toBe(100);
    },
  );
}

test.skipIf(!hasPostgres)(
  'the wallet applies no transfer twice, through dropped responses and SIGKILL',
  { timeout: 240_000 },
  async () => {
    const TRANSFERS = 2000;
    const KILL_EVERY = 90;
    const database = await startPostgres();
    const pool = new pg.Pool({ connectionString: database.url });
    const env = { ...process.env, DATABASE_URL: database.url, PORT: await freePort(), DROP_RATE: '0.1' };
    const startServer = () => startProcess(process.execPath, ['examples/wallet/server.js'], /listening/, { env });
    let server = startServer();
    onTestFinished(async () => {
      await (await server).stop();
      await pool.end();
      await database.stop();
    });
    await server;
    const sum = async () => (await pool.query('SELECT sum(balance)::int AS total FROM accounts')).rows[0].total;
    const total = await sum();

    const random = seededRandom(7);
    const accounts = ['alice', 'bob', 'carol'];
    const fetch = createFetch();
    const outcomes = [];
    let next = 0;
    let kills = 0;
    let replays = 0;
    async function work() {
      for (let id = next++; id < TRANSFERS; id = next++) {
        if (id % KILL_EVERY === KILL_EVERY - 1) {
          kills++;
          server = server.then(({ stop }) => stop('SIGKILL')).then(startServer);
        }
        const from = Math.floor(random() * 3);
        const outcome = await fetch(`http://127.0.0.1:${env.PORT}/transfers`, {
          method: 'POST',
          headers: {
            authorization: `Bearer ${accounts[from]}`,
            'content-type': 'application/json',
            'idempotency-key': `${id}`,
          },
          body: JSON.stringify({
            to: accounts[(from + 1) % 3],
            cents: 1 + Math.floor(random() * 100),
            reference: `${id}`,
          }),
          // Some callers give up early, so that there are failures to check.
          retry: { maxAttempts: id % 10 ? 8 : 1, baseDelayMs: 50 },
        }).catch((error) => error);
        await outcome.text?.().catch(() => {});
        if (outcome.headers?.has('idempotent-replayed')) replays++;
        outcomes[id] = outcome.ok ? 'acknowledged' : explain(outcome).mayHaveApplied ? 'unknown' : 'not applied';
        if (!outcome.ok) await server;
      }
    }
    await Promise.all(times(8, work));

    const { rows } = await pool.query('SELECT reference::int AS id, count(*)::int AS copies FROM transfers GROUP BY 1');
    const applied = new Set(rows.map(({ id }) => id));
    const count = (kind) => outcomes.filter((outcome) => outcome === kind).length;
    console.log({
      kills,
      replays,
      acknowledged: count('acknowledged'),
      unknown: count('unknown'),
      notApplied: count('not applied'),
      applied: applied.size,
    });
    expect(rows.filter(({ copies }) => copies > 1)).toEqual([]);
    expect(await sum()).toBe(total);
    const ledger = `SELECT FROM accounts a WHERE balance <> $1 + (SELECT coalesce(sum(CASE a.name WHEN recipient THEN cents WHEN sender THEN -cents END), 0) FROM transfers)`;
    expect((await pool.query(ledger, [total / 3])).rows).toEqual([]);
    expect(
      outcomes.filter((outcome, id) => outcome !== 'unknown' && applied.has(id) !== (outcome === 'acknowledged')),
    ).toEqual([]);
    expect([kills >= 20, replays > 50, count('acknowledged') > 1500]).toEqual([true, true, true]);
  },
);
