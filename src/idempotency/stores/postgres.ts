import { check, type Rule, withOptions } from '../../control/check.js';
import { systemClock } from '../../control/system.js';
import { ignore } from '../../engine/events.js';
import type { IdempotencyStore, RecordUpdate } from '../store.js';
import { type Embedded, inTransaction, type Pool, type Queryable } from './postgres-client.js';
import { statementsFor } from './postgres-sql.js';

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
/** A claim that lost a race sees the winner's row when it asks again. */
const CLAIM_TRIES = 2;

const aTableName: Rule = (value) =>
  !(typeof value === 'string' && /^(\w{1,63}\.)?\w{1,56}$/.test(value)) &&
  'up to 56 letters, digits and _, after an optional schema';

const valuesOf = (id: string, { version, fingerprint, owner, leaseMs, ttlMs, result }: RecordUpdate): unknown[] => [
  id,
  version,
  fingerprint,
  owner,
  leaseMs,
  ttlMs,
  result ?? null,
];

/** Keeps records in a table, through a `pg.Pool` or PGlite. */
export function postgresStore<Tx = Queryable>(
  db: Pool<Tx> | Embedded<Tx> | Queryable,
  options?: PostgresStoreOptions,
): PostgresStore<Tx> {
  check('the database', db, () => typeof db?.query !== 'function' && 'a pg.Pool or PGlite');
  const { table } = withOptions({ table: 'secondwind_idempotency' }, options, { table: aTableName });
  const sql = statementsFor(table);
  let settingUp: Promise<unknown> | undefined;
  let purgedAt = -Infinity;

  async function setUp(): Promise<void> {
    try {
      settingUp ??= db.query(sql.setUp);
      await settingUp;
    } catch (error) {
      settingUp = undefined;
      throw error;
    }
  }

  async function purge(): Promise<number> {
    purgedAt = systemClock.now();
    await setUp();
    for (let total = 0; ; ) {
      const [{ count, more }] = (await db.query(sql.purge)).rows;
      total += count;
      if (!more) return total;
    }
  }

  /** A purge that fails is tried again a minute later. */
  function prepare(): Promise<void> {
    if (systemClock.now() > purgedAt + PURGE_GAP_MS) purge().catch(ignore);
    return setUp();
  }

  const storeOn = (client: Queryable): IdempotencyStore => ({
    async claim(id, record) {
      await prepare();
      for (let tries = 0; tries < CLAIM_TRIES; tries++) {
        const [row] = (await client.query(sql.claim, valuesOf(id, record))).rows;
        if (!row) continue;
        if (row.owner === null) return;
        const { version, fingerprint, owner, result, lapsed } = row;
        return { version: Number(version), fingerprint, owner, result: result ?? undefined, isLapsed: lapsed };
      }
      return 'locked';
    },
    async replace(id, owner, record) {
      await setUp();
      const { rows } = await (record
        ? client.query(sql.replace, [...valuesOf(id, record), owner])
        : client.query(sql.release, [id, owner]));
      return rows.length > 0;
    },
  });

  return {
    ...storeOn(db),
    setUp,
    purge,
    async transaction(work) {
      await setUp();
      return inTransaction(db, (tx) => work(storeOn(tx), tx as Tx));
    },
  };
}
