import type { Fields } from '../../../classify/verdict.js';
import { controlsTransaction } from './control-statements.js';
import { sqlStateOf } from './drivers.js';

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
  /** The handler had more to do after it had answered, so what it did before is only a part. */
  hasQueriedLate = false;
  #isOpen = true;

  constructor(client: Fields) {
    const guarded =
      (method: string | symbol): unknown =>
      (...args: unknown[]) =>
        this.#query(client, method, args);
    // `exec` is PGlite's way to run several statements.
    const isGuarded = (name: string | symbol): boolean => name === 'query' || (name === 'exec' && name in client);
    this.tx = new Proxy(client, {
      get: (target, name) => (isGuarded(name) ? guarded(name) : Reflect.get(target, name)),
    });
  }

  /** From now on the handler's queries are refused, so that none can come between the record and the commit. */
  close(): void {
    this.#isOpen = false;
  }

  #query(client: Fields, method: string | symbol, args: unknown[]): unknown {
    const [statement] = args as [string | { text?: string } | undefined];
    if (controlsTransaction(typeof statement === 'string' ? statement : (statement?.text ?? '')))
      return Promise.reject(new TypeError('secondwind: tx is already a transaction, so use a SAVEPOINT'));
    if (!this.#isOpen) {
      this.hasQueriedLate = true;
      return Promise.reject(new TypeError('secondwind: the transaction has ended'));
    }
    const answer = client[method](...args);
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
