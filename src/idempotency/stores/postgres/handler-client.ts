import type { Fields } from '../../../classify/verdict.js';
import { sqlStateOf } from './drivers.js';

const TRANSACTION_CONTROL = /^\s*(begin|start\s+transaction|commit|end|abort|rollback(?!\s+(\w+\s+)?to\b))\b/i;

/** PostgreSQL's answer to every statement that follows a failed one. */
export const IN_FAILED_TRANSACTION = '25P02';

/** Lends a transaction's client to a handler. A query outside the transaction would commit without the record, or join another's. */
export class HandlerClient {
  /** What the handler gets. */
  readonly tx: object;
  /** The handler's queries that have not been answered. */
  pending = 0;
  /** The error of the latest that PostgreSQL refused. */
  lastFailure: unknown;
  #isOpen = true;

  constructor(client: Fields) {
    const query = (...args: unknown[]): unknown => this.#query(client, args);
    this.tx = new Proxy(client, { get: (target, name) => (name === 'query' ? query : Reflect.get(target, name)) });
  }

  /** From now on the handler's queries are refused, so that none can come between the record and the commit. */
  close(): void {
    this.#isOpen = false;
  }

  #query(client: Fields, args: unknown[]): unknown {
    const [statement] = args as [string | { text?: string } | undefined];
    if (TRANSACTION_CONTROL.test(typeof statement === 'string' ? statement : (statement?.text ?? '')))
      return Promise.reject(new TypeError('secondwind: tx is already a transaction, so use a SAVEPOINT'));
    if (!this.#isOpen) return Promise.reject(new TypeError('secondwind: the transaction has ended'));
    const answer = client.query(...args);
    // A cursor, or a query with a callback, gives no promise.
    if (!answer?.then) return answer;
    this.pending++;
    return answer.then(
      (result: unknown) => {
        this.pending--;
        return result;
      },
      (error: unknown) => {
        this.pending--;
        if (sqlStateOf(error) !== IN_FAILED_TRANSACTION) this.lastFailure = error;
        throw error;
      },
    );
  }
}
