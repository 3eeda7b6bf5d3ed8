// The store's two methods, for many records at once, on any connection.
import type { ClaimAnswer, RecordUpdate, StoredRecord } from '../../store.js';
import type { Query, Row } from './drivers.js';
import type { Statements } from './sql.js';

export interface Claim {
  readonly id: string;
  readonly record: RecordUpdate;
}

/** A change to the record that `holder` holds. Without a `record`, it is deleted. */
export interface Change {
  readonly id: string;
  readonly holder: string;
  readonly record: RecordUpdate | undefined;
}

export function valuesOf(id: string, { version, fingerprint, owner, leaseMs, ttlMs, result }: RecordUpdate): unknown[] {
  return [id, version, fingerprint, owner, `${leaseMs / 1000} s`, `${ttlMs / 1000} s`, result ?? null];
}

const recordIn = (row: Row): StoredRecord => ({
  version: Number(row.version),
  fingerprint: row.fingerprint as string,
  owner: row.owner as string,
  result: row.result ?? undefined,
  isLapsed: row.lapsed === 'true',
});

async function readAll(query: Query, sql: Statements, wanted: { id: string }[]): Promise<Map<unknown, Row>> {
  const rows = wanted.length ? await query(sql.read, [[...new Set(wanted.map(({ id }) => id))]]) : [];
  return new Map(rows.map((row) => [row.id, row]));
}

export async function claimAll(query: Query, sql: Statements, claims: Claim[]): Promise<ClaimAnswer[]> {
  const values: unknown[] = [];
  for (const { id, record } of claims) values.push(...valuesOf(id, record));
  const inserted = await query(sql.claim(claims.length), values);
  if (inserted.length === claims.length) return claims.map(() => undefined);

  const winners = new Map(inserted.map(({ id, owner }) => [id, owner]));
  const losers = new Set(claims.filter(({ id, record }) => winners.get(id) !== record.owner));
  const found = await readAll(query, sql, [...losers]);
  const answers: ClaimAnswer[] = [];
  for (const claim of claims) {
    const row = found.get(claim.id);
    if (!losers.has(claim)) answers.push(undefined);
    else if (row?.live === 'true') answers.push(recordIn(row));
    else if (!row) answers.push('locked');
    else answers.push((await query(sql.claimExpired, valuesOf(claim.id, claim.record))).length ? undefined : 'locked');
  }
  return answers;
}

/** No two of the changes may have the same id. */
export async function replaceAll(query: Query, sql: Statements, changes: Change[]): Promise<boolean[]> {
  const updates = { count: 0, values: [] as unknown[] };
  const deletions: string[] = [];
  for (const { id, holder, record } of changes) {
    if (!record) deletions.push(id, holder);
    else {
      updates.count++;
      updates.values.push(...valuesOf(id, record), holder);
    }
  }
  const updated = updates.count ? await query(sql.replace(updates.count), updates.values) : [];
  const deleted = deletions.length ? await query(sql.release(changes.length - updates.count), deletions) : [];
  if (updated.length + deleted.length === changes.length) return changes.map(() => true);

  const changed = new Set([...updated, ...deleted].map(({ id }) => id));
  const found = await readAll(
    query,
    sql,
    changes.filter(({ id }) => !changed.has(id)),
  );
  return changes.map(({ id, holder, record }) => {
    const row = found.get(id);
    // A write may be made twice, and the second finds its owner's record finished.
    const isFinished = row?.owner === holder && row.result !== null && (record?.owner ?? holder) === holder;
    return changed.has(id) || isFinished;
  });
}
