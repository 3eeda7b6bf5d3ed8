// Two wallet servers take transfers while they are killed, deployed, frozen and cut off from PostgreSQL.
// The test keeps a ledger of its own, and audits the database against it.
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import pg from 'pg';
import { createIdempotency } from 'secondwind/idempotency';
import { postgresStore } from 'secondwind/postgres';
import { seededRandom } from 'secondwind/testing';
import { expect, onTestFinished, test, vi } from 'vitest';
import { times } from '../support/helpers.js';
import { start } from '../support/raw-client.js';
import { hasPostgres, startPostgres, startProcess } from '../support/services.js';
import { startProxy } from '../support/tcp-proxy.js';

const LEASE_MS = 1000;
const CLIENT_TIMEOUT_MS = 500;
const CLIENTS = 6;
const ROUNDS = 3;
const TRANSFERS_BETWEEN_FAULTS = 60;
const OPENING_BALANCE = 10_000_000;
/** The clients move money between these three. */
const BUSY_ACCOUNTS = ['alice', 'bob', 'carol'];
/** Dave pays Erin once for each fault, which strikes in the middle of that transfer. */
const ACCOUNTS = [...BUSY_ACCOUNTS, 'dave', 'erin'];

const eventually = (check) => vi.waitFor(check, { timeout: 30_000, interval: 10 });

/** One of the wallet's processes, which reaches PostgreSQL through a proxy of its own. */
class Server {
  /** Set while a load balancer would send it requests. */
  url;

  constructor(proxy) {
    this.proxy = proxy;
  }

  async start() {
    const env = { ...process.env, DATABASE_URL: this.proxy.url, PORT: 0, LEASE_MS, DROP_RATE: 0.1 };
    this.process = await startProcess(process.execPath, ['examples/wallet/server.js'], /listening on (\S+)/, { env });
    this.url = this.process.match[1];
  }

  /** Gives the exit code and the signal. */
  stop(signal) {
    this.url = undefined;
    return this.process?.stop(signal);
  }
}

/** The clients, and their ledger of all that they have asked for and been told. */
class Clients {
  ledger = [];
  counts = { requests: 0, replays: 0, timeouts: 0, brokenResponses: 0, refusals: 0 };
  surprises = [];
  #random = seededRandom(7);
  #servers;

  constructor(servers) {
    this.#servers = servers;
  }

  newTransfer(sender, recipient) {
    const cents = 1 + Math.floor(this.#random() * 100);
    const transfer = { reference: `${this.ledger.length}`, sender, recipient, cents, receipts: new Set() };
    this.ledger.push(transfer);
    return transfer;
  }

  /** Tries once, and says whether the transfer was acknowledged. Every try has a freshly refreshed token. */
  async send(transfer, { server = this.#anyServer(), signal = AbortSignal.timeout(CLIENT_TIMEOUT_MS) } = {}) {
    const { reference, sender, recipient, cents } = transfer;
    const request = start(server.url, {
      path: '/transfers',
      key: reference,
      headers: { authorization: `Bearer ${sender}.${this.counts.requests++}` },
      body: JSON.stringify({ to: recipient, cents, reference }),
    });
    try {
      const [response] = await once(request, 'response', { signal });
      return this.#note(transfer, response, await text(response));
    } catch {
      this.counts[signal.aborted ? 'timeouts' : 'brokenResponses']++;
      return false;
    } finally {
      request.destroy();
    }
  }

  complete(transfer, server) {
    return eventually(async () => {
      const isAcknowledged = await this.send(transfer, { server, signal: AbortSignal.timeout(5 * LEASE_MS) });
      expect(isAcknowledged, `transfer ${transfer.reference} is acknowledged`).toBe(true);
    });
  }

  /** Makes transfers until the returned function is called. Some are given up after one try, and the rest after four. */
  keepBusy() {
    let isBusy = true;
    const working = times(CLIENTS, async () => {
      while (isBusy) {
        const from = Math.floor(this.#random() * 3);
        const transfer = this.newTransfer(BUSY_ACCOUNTS[from], BUSY_ACCOUNTS[(from + 1) % 3]);
        let triesLeft = this.#random() < 0.2 ? 1 : 4;
        while (isBusy && triesLeft && !(await this.send(transfer))) triesLeft--;
      }
    });
    return () => {
      isBusy = false;
      return Promise.all(working);
    };
  }

  #anyServer() {
    const listening = this.#servers.filter(({ url }) => url);
    return listening[Math.floor(this.#random() * listening.length)];
  }

  #note(transfer, { statusCode, headers }, body) {
    if (statusCode === 201) transfer.receipts.add(JSON.parse(body).id);
    // A 500 is the handler's own failure, when its connection breaks under a query.
    else if ([409, 500, 503].includes(statusCode) && !body.includes('outcome-unknown')) this.counts.refusals++;
    else this.surprises.push(`${statusCode} ${body}`);
    if (headers['idempotent-replayed']) this.counts.replays++;
    return statusCode === 201;
  }
}

/** Sends a transfer to `server`, and resolves once its transaction is open and waiting for a row that we have locked. */
async function stallTransfer(pool, clients, server) {
  const locker = await pool.connect();
  await locker.query("BEGIN; SELECT FROM accounts WHERE name = 'erin' FOR UPDATE");
  const transfer = clients.newTransfer('dave', 'erin');
  const patience = new AbortController();
  const blocked = 'SELECT FROM pg_stat_activity WHERE $1 = ANY (pg_blocking_pids(pid))';
  let sending;
  await eventually(async () => {
    // A connection that an earlier fault broke may fail a try.
    sending ??= clients.send(transfer, { server, signal: patience.signal }).then(() => {
      sending = undefined;
    });
    expect((await pool.query(blocked, [locker.processID])).rowCount).toBe(1);
  });
  return {
    transfer,
    timeOut() {
      patience.abort();
      return sending;
    },
    unlock: () => locker.query('ROLLBACK').finally(() => locker.release()),
  };
}

/** Checks the database against the ledger, and gives the number of transfers that were applied. */
async function audit(pool, ledger) {
  const { rows } = await pool.query('SELECT * FROM transfers');
  const rowOf = new Map(rows.map((row) => [row.reference, row]));
  const doubled = rows.filter((row) => rowOf.get(row.reference) !== row);
  const missing = ledger.filter(({ reference, receipts }) =>
    [...receipts].some((id) => id !== rowOf.get(reference)?.id),
  );
  expect({ doubled, missing }).toEqual({ doubled: [], missing: [] });

  const applied = ledger.filter(({ reference }) => rowOf.has(reference));
  const expected = Object.fromEntries(ACCOUNTS.map((name) => [name, OPENING_BALANCE]));
  for (const { sender, recipient, cents } of applied) {
    expected[sender] -= cents;
    expected[recipient] += cents;
  }
  const accounts = await pool.query('SELECT name, balance FROM accounts');
  expect(Object.fromEntries(accounts.rows.map(({ name, balance }) => [name, balance]))).toEqual(expected);
  expect(rows.length).toBe(applied.length);
  return applied.length;
}

test.skipIf(!hasPostgres)('the wallet doubles, loses and strands nothing', { timeout: 240_000 }, async () => {
  const database = await startPostgres();
  const pool = new pg.Pool({ connectionString: database.url }).on('error', () => {});
  const servers = await Promise.all(times(2, async () => new Server(await startProxy(database.url))));
  const clients = new Clients(servers);
  let stopClients;
  onTestFinished(async () => {
    await stopClients?.();
    await Promise.all(servers.map((server) => server.stop('SIGKILL')));
    for (const { proxy } of servers) proxy.stop();
    pool.end();
    await database.stop();
  });
  for (const server of servers) await server.start();
  await pool.query('DELETE FROM accounts');
  await pool.query('INSERT INTO accounts SELECT unnest($1::text[]), $2', [ACCOUNTS, OPENING_BALANCE]);

  const struck = { kills: 0, deploys: 0, drained: 0, freezes: 0, cuts: 0, silences: 0 };
  const isApplied = async ({ reference }) =>
    (await pool.query('SELECT FROM transfers WHERE reference = $1', [reference])).rowCount > 0;

  // Each fault strikes `server` while it has a stalled transfer, and ends with the server back at work.
  const faults = {
    async kills(server, stalled) {
      expect(await server.stop('SIGKILL')).toEqual([null, 'SIGKILL']);
      await stalled.unlock();
      await server.start();
    },
    async deploys(server, stalled) {
      await stalled.timeOut();
      const exiting = server.stop('SIGTERM');
      await stalled.unlock();
      expect(await exiting).toEqual([0, null]);
      // On a very slow machine the lease may pass first, and the transfer is then rightly rolled back.
      if (await isApplied(stalled.transfer)) struck.drained++;
      await server.start();
    },
    async freezes(server, stalled, other) {
      server.process.child.kill('SIGSTOP');
      const frozenAt = performance.now();
      await stalled.unlock();
      await clients.complete(stalled.transfer, other);
      expect(performance.now() - frozenAt).toBeGreaterThan(LEASE_MS);
      server.process.child.kill('SIGCONT');
    },
    async cuts(server, stalled) {
      server.proxy.cut();
      await stalled.unlock();
      await clients.complete(stalled.transfer, server);
    },
    async silences(server, stalled, other) {
      server.proxy.silence();
      const silencedAt = performance.now();
      await stalled.unlock();
      await stalled.timeOut();
      await clients.complete(stalled.transfer, other);
      expect(performance.now() - silencedAt).toBeGreaterThan(LEASE_MS);
      // TCP gives up on a silent connection in the end.
      server.proxy.cut();
    },
  };

  stopClients = clients.keepBusy();
  for (const round of times(ROUNDS, Number)) {
    for (const [index, [name, strike]] of Object.entries(faults).entries()) {
      const goal = clients.ledger.length + TRANSFERS_BETWEEN_FAULTS;
      await eventually(() => expect(clients.ledger.length).toBeGreaterThan(goal));
      const [server, other] = (round + index) % 2 ? servers : servers.toReversed();
      await strike(server, await stallTransfer(pool, clients, server), other);
      struck[name]++;
    }
  }
  await stopClients();

  const openTransactions =
    "SELECT query FROM pg_stat_activity WHERE backend_type = 'client backend' AND state <> 'idle'";
  const untilQuiet = () =>
    eventually(async () => expect((await pool.query(openTransactions)).rows).toEqual([{ query: openTransactions }]));
  await untilQuiet();
  const acknowledged = clients.ledger.filter(({ receipts }) => receipts.size).length;
  const applied = await audit(pool, clients.ledger);
  const counts = { transfers: clients.ledger.length, acknowledged, applied, ...struck, ...clients.counts };
  console.log(counts);

  // Every key is sent again, whatever became of it.
  const toRetry = clients.ledger.values();
  await Promise.all(
    times(2 * CLIENTS, async () => {
      for (const transfer of toRetry) await clients.complete(transfer);
    }),
  );
  await untilQuiet();
  expect(await audit(pool, clients.ledger)).toBe(clients.ledger.length);
  expect(await createIdempotency({ store: postgresStore(pool) }).unsettled()).toEqual([]);
  expect(clients.surprises).toEqual([]);

  expect(Object.keys(counts).filter((name) => !counts[name])).toEqual([]);
  expect(counts.replays).toBeGreaterThan(20);
  expect(acknowledged, 'some transfers were applied without their client hearing of it').toBeLessThan(applied);
  expect(applied, 'some transfers were left undone until their retry').toBeLessThan(counts.transfers);
});
