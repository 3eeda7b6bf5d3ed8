const after = (ms: string): string => `clock_timestamp() + ${ms}::float8 * interval '1 millisecond'`;

const PURGE_BATCH = 1000;

/** The statements for one table, whose name has been checked. */
export function statementsFor(name: string): Record<'setUp' | 'claim' | 'replace' | 'release' | 'purge', string> {
  const table = name.replace(/\w+/g, '"$&"');
  const isLive = 'expires_at > clock_timestamp()';
  return {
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

    // The advisory lock makes a duplicate give up at once, where the insert would wait for another's whole transaction.
    // No row comes back if it did, or if a rival committed after this statement's snapshot.
    claim: `WITH found AS (
        SELECT version, fingerprint, owner, result, lease_until <= clock_timestamp() AS lapsed
        FROM ${table} WHERE id = $1 AND ${isLive}
      ), claimed AS (
        INSERT INTO ${table} AS old (id, version, fingerprint, owner, lease_until, expires_at, result)
        SELECT $1, $2, $3, $4, ${after('$5')}, ${after('$6')}, $7
        WHERE CASE WHEN EXISTS (SELECT FROM found) THEN false
          ELSE pg_try_advisory_xact_lock(hashtextextended('${name}' || $1, 0)) END
        ON CONFLICT (id) DO UPDATE SET (version, fingerprint, owner, lease_until, expires_at, result) =
          (excluded.version, excluded.fingerprint, excluded.owner, excluded.lease_until, excluded.expires_at, excluded.result)
        WHERE NOT old.${isLive}
        RETURNING 1
      )
      SELECT * FROM found UNION ALL SELECT NULL, NULL, NULL, NULL, NULL FROM claimed`,

    replace: `WITH replaced AS (
        UPDATE ${table} SET (version, fingerprint, owner, lease_until, expires_at, result) =
          ($2, $3, $4, ${after('$5')}, ${after('$6')}, $7)
        WHERE id = $1 AND owner = $8 AND ${isLive} AND result IS NULL AND ($4 = $8 OR lease_until <= clock_timestamp())
        RETURNING 1
      )
      SELECT FROM replaced UNION ALL SELECT FROM ${table} WHERE id = $1 AND owner = $8 AND $4 = $8 AND result IS NOT NULL`,

    release: `WITH released AS (
        DELETE FROM ${table} WHERE id = $1 AND owner = $2 AND ${isLive} AND result IS NULL RETURNING 1
      )
      SELECT FROM released UNION ALL SELECT FROM ${table} WHERE id = $1 AND owner = $2 AND result IS NOT NULL`,

    purge: `WITH purged AS (
        DELETE FROM ${table} WHERE id IN (
          SELECT id FROM ${table} WHERE expires_at <= now() LIMIT ${PURGE_BATCH} FOR UPDATE SKIP LOCKED
        ) RETURNING 1
      )
      SELECT count(*)::int AS count, count(*) = ${PURGE_BATCH} AS more FROM purged`,
  };
}
