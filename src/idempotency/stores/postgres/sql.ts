import { sha256 } from '../../digest.js';

export const PURGE_BATCH = 1000;

const COLUMNS = 'id, version, fingerprint, owner, lease_until, expires_at, result';
const CHANGED = 'version, fingerprint, owner, lease_until, expires_at, result';
const LAPSED = 'old.lease_until <= clock_timestamp()';
const LIVE = 'old.expires_at > clock_timestamp()';

/** The types of a record's parameters: its id, version, fingerprint, owner, lease, time to live and result. */
const RECORD_TYPES = ['text', 'int', 'text', 'text', 'interval', 'interval', 'text'];
const RECORD_NAMES = 'id, version, fingerprint, owner, lease, ttl, result';
const NEW_VALUES =
  'new.version, new.fingerprint, new.owner, clock_timestamp() + new.lease, clock_timestamp() + new.ttl, new.result';

/** A table named `new`, of `count` rows of parameters. PostgreSQL plans a single row as it would plain constants. */
function parameters(count: number, types: string[], names: string): string {
  const rows = Array.from({ length: count }, (_, row) =>
    types.map((type, column) => `$${row * types.length + column + 1}::${type}`),
  );
  return `(VALUES (${rows.join('),(')})) AS new (${names})`;
}

/** A statement for so many records. Its text is made once for each size. */
type Sized = (count: number) => string;

function sized(make: Sized): Sized {
  const texts: string[] = [];
  return (count) => {
    texts[count] ??= make(count);
    return texts[count];
  };
}

export interface Statements
  extends Record<'setUp' | 'claimExpired' | 'finish' | 'read' | 'unsettled' | 'purge', string> {
  readonly claim: Sized;
  readonly replace: Sized;
  readonly release: Sized;
  /** The name under which each statement for a single record may be prepared. Planning one costs more than running it. */
  readonly names: ReadonlyMap<string, string>;
}

/** The statements for one table, whose name has been checked. */
export function statementsFor(name: string): Statements {
  const table = name.replace(/\w+/g, '"$&"');
  const insert = (count: number): string =>
    `INSERT INTO ${table} AS old (${COLUMNS}) SELECT new.id, ${NEW_VALUES} FROM ${parameters(count, RECORD_TYPES, RECORD_NAMES)}`;
  const overwrite = `ON CONFLICT (id) DO UPDATE SET (${CHANGED}) = (${CHANGED.replace(/\w+/g, 'excluded.$&')})`;
  // The lock makes a duplicate give up at once, where the insert would wait for another's whole transaction.
  const isUnlocked = `pg_try_advisory_xact_lock(hashtextextended('${name}' || new.id, 0))`;

  const sql = {
    // `CREATE TABLE IF NOT EXISTS` alone fails when two sessions race, and needs a privilege even if the table is there.
    setUp: `DO $$ BEGIN
      IF to_regclass('${table}') IS NULL THEN
        PERFORM pg_advisory_xact_lock(hashtextextended('secondwind set-up', 0));
        CREATE TABLE IF NOT EXISTS ${table} (
          id text COLLATE "C" PRIMARY KEY,
          version integer NOT NULL,
          fingerprint text NOT NULL,
          owner text NOT NULL,
          lease_until timestamptz NOT NULL,
          expires_at timestamptz NOT NULL,
          result text
        );
        CREATE INDEX IF NOT EXISTS "${name.split('.').at(-1)}_expiry" ON ${table} (expires_at);
      END IF;
    END $$`,

    // Under `serializable`, a search of the table would conflict with other keys' inserts. `ON CONFLICT` makes none, so
    // a transaction's first and last statements are both inserts.
    claim: sized((count) => `${insert(count)} WHERE ${isUnlocked} ON CONFLICT (id) DO NOTHING RETURNING id, owner`),
    claimExpired: `${insert(1)} WHERE ${isUnlocked} ${overwrite} WHERE NOT ${LIVE} RETURNING id`,
    finish: `${insert(1)} WHERE txid_current() = $8::bigint ${overwrite} WHERE old.result IS NULL RETURNING id`,

    replace: sized(
      (count) => `UPDATE ${table} AS old SET (${CHANGED}) = (${NEW_VALUES})
        FROM ${parameters(count, [...RECORD_TYPES, 'text'], `${RECORD_NAMES}, holder`)}
        WHERE old.id = new.id AND old.owner = new.holder AND old.result IS NULL AND ${LIVE}
          AND (new.owner = new.holder OR ${LAPSED})
        RETURNING old.id`,
    ),

    release: sized(
      (count) => `DELETE FROM ${table} AS old USING ${parameters(count, ['text', 'text'], 'id, holder')}
        WHERE old.id = new.id AND old.owner = new.holder AND old.result IS NULL AND ${LIVE}
        RETURNING old.id`,
    ),

    read: `SELECT id, version::text, fingerprint, owner, result, (${LAPSED})::text AS lapsed, (${LIVE})::text AS live
      FROM ${table} AS old WHERE id = ANY ($1::text[])`,

    unsettled: `SELECT id, (extract(epoch FROM clock_timestamp() - lease_until) * 1000)::bigint::text AS age_ms
      FROM ${table} AS old WHERE result IS NULL AND ${LAPSED} AND ${LIVE} ORDER BY lease_until LIMIT $1::bigint`,

    purge: `WITH purged AS (
        DELETE FROM ${table} WHERE id IN (
          SELECT id FROM ${table} WHERE expires_at <= now() LIMIT ${PURGE_BATCH} FOR UPDATE SKIP LOCKED
        ) RETURNING 1
      )
      SELECT count(*)::text AS count FROM purged`,
  };
  const prepared = [sql.claim(1), sql.replace(1), sql.finish, sql.read];
  return { ...sql, names: new Map(prepared.map((text) => [text, `secondwind_${sha256(text).slice(0, 16)}`])) };
}
