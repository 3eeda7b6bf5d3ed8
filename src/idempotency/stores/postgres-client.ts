import { fail } from '../../control/check.js';
import { ignore } from '../../engine/events.js';

/** What `pg` and PGlite have in common. */
export interface Queryable {
  // biome-ignore lint/suspicious/noExplicitAny: rows are untyped in both drivers
  query(text: string, values?: any[]): Promise<{ rows: any[] }>;
}

/** A `pg.Pool`. The second signature of `connect` mirrors pg's, so that its client type is inferred. */
export interface Pool<Client> extends Queryable {
  readonly totalCount: number;
  connect(): Promise<Client>;
  connect(callback: never): void;
}

/** A PGlite database. */
export interface Embedded<Tx> extends Queryable {
  transaction(work: (tx: Tx) => Promise<never>): Promise<unknown>;
}

interface PoolClient extends Queryable {
  on(event: 'error', listener: () => void): unknown;
  off(event: 'error', listener: () => void): unknown;
  release(destroy?: boolean): void;
}

const TRANSACTION_CONTROL = /^\s*(begin|start\s+transaction|commit|end|abort|rollback(?!\s+(\w+\s+)?to\b))\b/i;

/** The client for a handler. A query outside the transaction would commit without the record, or join another request's. */
function confined(client: Queryable, isOpen: () => boolean): Queryable {
  const query = (...args: Parameters<Queryable['query']>): unknown => {
    const [statement] = args as unknown as [string | { text?: string }];
    const isControl = TRANSACTION_CONTROL.test(typeof statement === 'string' ? statement : (statement?.text ?? ''));
    if (isOpen() && !isControl) return client.query(...args);
    const reason = isControl ? 'tx is already a transaction, so use a SAVEPOINT' : 'the transaction has ended';
    return Promise.reject(new TypeError(`secondwind: ${reason}`));
  };
  return new Proxy(client, { get: (target, name) => (name === 'query' ? query : Reflect.get(target, name)) });
}

export async function inTransaction<T>(db: Queryable, work: (tx: Queryable) => Promise<T>): Promise<T> {
  // PGlite closes its own.
  if ('transaction' in db)
    return (db as Embedded<Queryable>).transaction((tx) => work(confined(tx, () => true)) as never) as Promise<T>;
  if (!('totalCount' in db)) fail('transact needs a pg.Pool or PGlite, since one client cannot hold two transactions');
  const client = await (db as Pool<PoolClient>).connect();
  let isOpen = true;
  let isBroken = false;
  // pg crashes the process if a client that is checked out loses its connection with nobody listening.
  client.on('error', ignore);
  try {
    await client.query('BEGIN');
    const result = await work(confined(client, () => isOpen));
    isOpen = false;
    await client.query('COMMIT');
    return result;
  } catch (error) {
    isOpen = false;
    await client.query('ROLLBACK').catch(() => {
      isBroken = true;
    });
    throw error;
  } finally {
    client.release(isBroken);
    client.off('error', ignore);
  }
}
