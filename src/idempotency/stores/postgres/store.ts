import { check, fail, type Rule, withOptions } from '../../../control/check.js';
import { ignore } from '../../../control/observe.js';
import { systemClock } from '../../../control/system.js';
import type { ClaimAnswer, IdempotencyStore, TransactionOptions } from '../../store.js';
import { Batcher, type SendBatch } from '../batcher.js';
import { Connections, type PgPool } from './connections.js';
import { type Embedded, isConflict, type Pool, type Query, type Queryable } from './drivers.js';
import { type Change, type Claim, claimAll, replaceAll } from './records.js';
import { PURGE_BATCH, statementsFor } from './sql.js';
import { inEmbeddedTransaction, inPooledTransaction } from './transaction.js';

/** Options of `postgresStore`. */
export interface PostgresStoreOptions {
  /** The table's name, with its schema if you like. Default `secondwind_idempotency`. */
  table?: string;
}

/** A store in PostgreSQL, which can also hold a handler's transaction. */
export interface PostgresStore<Tx> extends Required<IdempotencyStore<Tx>> {
  /** Creates the table if it is missing. Safe to run from many processes at once. The first use of the store runs it. */
  setUp(): Promise<void>;
  /** Deletes expired rows and counts them. A store in use does this by itself, once a minute. */
  purge(): Promise<number>;
}

const PURGE_GAP_MS = 60_000;
/** The limit for a statement that no request waits for. */
const UPKEEP_TIMEOUT_MS = 60_000;
const UPKEEP: TransactionOptions = { timeoutMs: UPKEEP_TIMEOUT_MS, leaseMs: UPKEEP_TIMEOUT_MS, isolation: undefined };

const aTableName: Rule = (value) =>
  !(typeof value === 'string' && /^(\w{1,63}\.)?\w{1,56}$/.test(value)) &&
  'up to 56 letters, digits and _, after an optional schema';

/** If the database's default isolation is stricter, a statement can meet a conflict. It is then run at the usual level. */
const withoutConflicts =
  (query: Query): Query =>
  (text, values) =>
    query(text, values).catch(async (error) => {
      if (!isConflict(error)) throw error;
      await query('BEGIN ISOLATION LEVEL READ COMMITTED');
      // A COMMIT also ends a transaction that has failed.
      return query(text, values).finally(() => query('COMMIT'));
    });

/** Keeps records in a table, through a `pg.Pool` or PGlite. */
export function postgresStore<Tx = Queryable>(
  db: Pool<Tx> | Embedded<Tx> | Queryable,
  options?: PostgresStoreOptions,
): PostgresStore<Tx> {
  check('the database', db, () => typeof db?.query !== 'function' && 'a pg.Pool or PGlite');
  const { table } = withOptions({ table: 'secondwind_idempotency' }, options, { table: aTableName });
  const sql = statementsFor(table);
  const connections = 'totalCount' in db ? new Connections(db as unknown as PgPool, sql.names) : undefined;
  let isSetUp = false;
  let purgedAt = -Infinity;

  /** Each caller sets up on its own connection, so that one that goes silent holds up no other. */
  async function setUpOn(query: Query): Promise<void> {
    await query(sql.setUp);
    isSetUp = true;
  }

  async function connected<T>(timeoutMs: number, isUrgent: boolean, use: (query: Query) => Promise<T>): Promise<T> {
    const connection = await connections?.take(timeoutMs, isUrgent);
    const query: Query = connection
      ? withoutConflicts(connection.query)
      : async (text, values) => (await db.query(text, values)).rows;
    try {
      if (!isSetUp) await setUpOn(query);
      return await use(query);
    } finally {
      connection?.release();
    }
  }

  async function purge(): Promise<number> {
    purgedAt = systemClock.now();
    for (let total = 0; ; ) {
      const [row] = await connected(UPKEEP_TIMEOUT_MS, false, (query) => query(sql.purge));
      const count = Number(row?.count);
      total += count;
      if (count !== PURGE_BATCH) return total;
    }
  }

  /** A purge that fails is tried again a minute later. */
  function purgeIfDue(): void {
    if (systemClock.now() > purgedAt + PURGE_GAP_MS) purge().catch(ignore);
  }

  function batcher<Item extends Claim | Change, Answer>(
    runAll: (query: Query, statements: typeof sql, items: Item[]) => Promise<Answer[]>,
    isChange: boolean,
  ): Batcher<Item, Answer> {
    // A change is urgent: if it waited for a busy pool, a live handler's lease would lapse.
    const send: SendBatch<Item, Answer> = (take, timeoutMs) =>
      connected(timeoutMs, isChange, async (query) => {
        const items = take();
        const answers = items.length ? await runAll(query, sql, items) : [];
        purgeIfDue();
        return answers;
      });
    return new Batcher(send, {
      lanes: 2,
      mostLanes: 4,
      idOf: isChange ? ({ id }) => id : undefined,
      bytesOf: ({ record }) => record?.result?.length ?? 0,
    });
  }

  const claims = batcher<Claim, ClaimAnswer>(claimAll, false);
  const changes = batcher<Change, boolean>(replaceAll, true);
  const setUp = (): Promise<void> => connected(UPKEEP_TIMEOUT_MS, false, async () => {});

  return {
    claim: (id, record, caller) => claims.add({ id, record }, (caller ?? UPKEEP).timeoutMs),
    replace: (id, holder, record, caller) => changes.add({ id, holder, record }, (caller ?? UPKEEP).timeoutMs),
    setUp,
    purge,

    async unsettled(limit) {
      const values = [Math.min(limit, Number.MAX_SAFE_INTEGER)];
      const rows = await connected(UPKEEP_TIMEOUT_MS, false, (query) => query(sql.unsettled, values));
      return rows.map((row) => ({ key: row.id as string, ageMs: Number(row.age_ms) }));
    },

    async transaction(work, transactionOptions = UPKEEP) {
      if ('transaction' in db) {
        await setUp();
        purgeIfDue();
        return inEmbeddedTransaction(db as Embedded<Queryable>, sql, work as never, transactionOptions);
      }
      if (!connections) fail('transact needs a pg.Pool or PGlite, since one client cannot hold two transactions');
      const connection = await connections.take(transactionOptions.timeoutMs);
      try {
        if (!isSetUp) await setUpOn(connection.query);
        purgeIfDue();
        return await inPooledTransaction(connections, connection, sql, work as never, transactionOptions);
      } finally {
        connection.release();
      }
    },
  };
}
