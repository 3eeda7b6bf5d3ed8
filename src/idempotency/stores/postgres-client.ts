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

export async function inTransaction<T>(db: Queryable, work: (tx: Queryable) => Promise<T>): Promise<T> {
  if ('transaction' in db) return (db as Embedded<Queryable>).transaction(work as never) as Promise<T>;
  if (!('totalCount' in db)) fail('transact needs a pg.Pool or PGlite, since one client cannot hold two transactions');
  const client = await (db as Pool<PoolClient>).connect();
  let isOpen = true;
  let isBroken = false;
  // pg crashes the process if a client that is checked out loses its connection with nobody listening.
  client.on('error', ignore);
  // A query sent after the end would commit by itself, or join another request's transaction.
  const query = (...args: Parameters<Queryable['query']>): unknown =>
    isOpen ? client.query(...args) : Promise.reject(new Error('secondwind: the transaction has ended'));
  const tx = new Proxy(client, { get: (target, name) => (name === 'query' ? query : Reflect.get(target, name)) });
  try {
    await client.query('BEGIN');
    const result = await work(tx);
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
