import { ignore } from '../../../control/observe.js';
import { backgroundClock } from '../../../control/system.js';
import { IdempotencyError } from '../../errors.js';
import type { TransactionOptions, TransactionStore } from '../../store.js';
import type { Connection } from './connection.js';
import type { Connections } from './connections.js';
import { type Embedded, isConflict, isOutage, type Query, type Queryable, sqlStateOf } from './drivers.js';
import { HandlerClient, IN_FAILED_TRANSACTION } from './handler-client.js';
import { claimAll, replaceAll, valuesOf } from './records.js';
import type { Statements } from './sql.js';

export type Work<T> = (store: TransactionStore, tx: unknown) => Promise<T>;

const HEARTBEATS_PER_LEASE = 3;
const LONGEST_SETTING_MS = 2 ** 31 - 1;
/** A handler's query that is still running this long into a rollback is ended by force. */
const ROLLBACK_PATIENCE_MS = 250;

/** A handler's savepoint of the same name would hide ours. */
const SAVEPOINT = '"secondwind: before the handler"';
const READ_ID = 'SELECT txid_current()::text AS id';
/** `backend_xid` holds the low 32 bits of a transaction's id. */
const TERMINATE = `SELECT pg_terminate_backend(pid)::text FROM pg_stat_activity
  WHERE backend_xid::text = ($1::bigint % 4294967296)::text`;

function rolledBackError(failure: unknown, cause = failure): IdempotencyError {
  if (isConflict(failure)) return new IdempotencyError('commit-conflict', undefined, { cause: failure });
  return new IdempotencyError('handler-failed', 'one of its queries failed, so nothing was committed', { cause });
}

/** What an error in a transaction's last statements means. An outage is left as it is, and its outcome is unknown. */
function endingError(error: unknown, { lastFailure }: HandlerClient): unknown {
  if (isOutage(error)) return error;
  if (sqlStateOf(error) === IN_FAILED_TRANSACTION) return rolledBackError(lastFailure, error);
  return new IdempotencyError(isConflict(error) ? 'commit-conflict' : 'commit-rejected', undefined, { cause: error });
}

function storeIn(
  query: Query,
  sql: Statements,
  handler: HandlerClient,
  transactionId: () => unknown,
): TransactionStore {
  const owners = new Map<string, string>();
  let isUndone = false;
  /** Runs a statement that comes after the handler's own. */
  async function afterHandler(text: string, values?: unknown[]): Promise<unknown[]> {
    handler.close();
    const rows = await query(text, values).catch((error) => Promise.reject(endingError(error, handler)));
    if (isUndone || !handler.hasQueriedLate) return rows;
    const cause = new Error('a handler queried tx after it had answered: await every query first');
    throw new IdempotencyError('handler-failed', 'nothing was committed', { cause });
  }
  return {
    async claim(id, record) {
      // Above `read committed`, a rival that has committed since the snapshot is a conflict.
      const [found] = await claimAll(query, sql, [{ id, record }]).catch((error) =>
        isConflict(error) ? Promise.reject(new IdempotencyError('in-progress')) : Promise.reject(error),
      );
      if (!found) owners.set(id, record.owner);
      return found;
    },
    async replace(id, holder, record) {
      // The statement writes nothing if the handler has ended the transaction, whose id is then another.
      if (record?.result !== undefined && record.owner === holder && owners.get(id) === holder)
        return (await afterHandler(sql.finish, [...valuesOf(id, record), transactionId()])).length > 0;
      const [isReplaced = false] = await replaceAll(query, sql, [{ id, holder, record }]);
      if (isReplaced && record) owners.set(id, record.owner);
      return isReplaced;
    },
    endHandler: () => handler.close(),
    async savepoint() {
      await query(`SAVEPOINT ${SAVEPOINT}`);
      return () => {
        isUndone = true;
        return afterHandler(`ROLLBACK TO SAVEPOINT ${SAVEPOINT}`);
      };
    },
  };
}

/** PGlite commits or rolls back by itself, and lives and dies with this process. */
export async function inEmbeddedTransaction<T>(
  db: Embedded<Queryable>,
  sql: Statements,
  work: Work<T>,
  { isolation }: TransactionOptions,
): Promise<T> {
  let committing: HandlerClient | undefined;
  try {
    return (await db.transaction(async (tx) => {
      const query: Query = async (text, values) => (await tx.query(text, values)).rows;
      const handler = new HandlerClient(tx);
      if (isolation) await query(`SET TRANSACTION ISOLATION LEVEL ${isolation}`);
      const [row] = await query(READ_ID);
      const result = await work(
        storeIn(query, sql, handler, () => row?.id),
        handler.tx,
      ).finally(() => handler.close());
      committing = handler;
      return result as never;
    })) as T;
  } catch (error) {
    throw committing ? endingError(error, committing) : error;
  }
}

/** PostgreSQL ends a transaction that has been idle for a lease, so a frozen process gives up its key and its locks. */
export async function inPooledTransaction<T>(
  connections: Connections,
  connection: Connection,
  sql: Statements,
  work: Work<T>,
  { isolation, leaseMs, timeoutMs }: TransactionOptions,
): Promise<T> {
  const handler = new HandlerClient(connection.client);
  let transactionId: unknown;
  let result: T;
  async function begin(): Promise<void> {
    const [row] = await connection.query(`BEGIN ${isolation ? `ISOLATION LEVEL ${isolation}` : ''};
      SET LOCAL idle_in_transaction_session_timeout = ${Math.min(Math.ceil(leaseMs), LONGEST_SETTING_MS)}; ${READ_ID}`);
    transactionId = row?.id;
  }
  try {
    await begin();
    connection.beforeResend = () => connection.query('ROLLBACK').then(begin);
    const stopHeartbeats = keepAlive(connection, handler, leaseMs);
    result = await work(
      storeIn(connection.query, sql, handler, () => transactionId),
      handler.tx,
    ).finally(() => {
      stopHeartbeats();
      handler.close();
    });
  } catch (error) {
    if (!(await rollBack(connection, handler))) terminate(connections, transactionId, timeoutMs).catch(ignore);
    throw error;
  }

  const { command } = await connection.send('COMMIT').catch((error) => Promise.reject(endingError(error, handler)));
  // PostgreSQL answers the COMMIT of a failed transaction with no error, and only this tag says so.
  if (command !== 'COMMIT') throw rolledBackError(handler.lastFailure);
  return result;
}

/** Shows PostgreSQL that this process is alive, until the returned function is called. */
function keepAlive(connection: Connection, handler: HandlerClient, leaseMs: number): () => void {
  let isBeating = false;
  function beat(): void {
    cancelTimer = backgroundClock.setTimer(beat, leaseMs / HEARTBEATS_PER_LEASE);
    if (isBeating || handler.pending || connection.pending) return;
    isBeating = true;
    const onAnswer = (): void => {
      isBeating = false;
    };
    // It has no time limit, since it may be queued behind a cursor. An empty statement works in a failed transaction too.
    connection.client.query({ text: ';' }).then(onAnswer, onAnswer);
  }
  let cancelTimer = backgroundClock.setTimer(beat, leaseMs / HEARTBEATS_PER_LEASE);
  return () => cancelTimer();
}

/** Says whether PostgreSQL confirmed it. If not, the connection has been destroyed. */
async function rollBack(connection: Connection, handler: HandlerClient): Promise<boolean> {
  const cancelTimer = handler.pending
    ? backgroundClock.setTimer(() => connection.destroy(), ROLLBACK_PATIENCE_MS)
    : ignore;
  try {
    await connection.query('ROLLBACK');
    return true;
  } catch {
    connection.destroy();
    return false;
  } finally {
    cancelTimer();
  }
}

/** A server process that is busy with a query does not notice that its client has gone, and would keep the key. */
async function terminate(connections: Connections, transactionId: unknown, timeoutMs: number): Promise<void> {
  if (!transactionId) return;
  const connection = await connections.take(timeoutMs, true);
  await connection.query(TERMINATE, [transactionId]).finally(() => connection.release());
}
