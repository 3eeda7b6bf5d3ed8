import type { AttemptContext } from './options.js';
import type { Attempt } from './transport.js';

const FIELDS = ['attempt', 'signal', 'idempotencyKey', 'remainingMs', 'lastError', 'target'];

/** The signal and the key cost more than the rest of a call, so they are made only when read. */
class Context implements AttemptContext {
  readonly #attempt: Attempt;
  readonly attempt: number;
  readonly lastError: unknown;
  readonly target: unknown;

  constructor(attempt: Attempt) {
    this.#attempt = attempt;
    this.attempt = attempt.number;
    this.lastError = attempt.previous?.error;
    this.target = attempt.target;
  }

  get signal(): AbortSignal {
    return this.#attempt.signal;
  }

  get idempotencyKey(): string {
    return this.#attempt.idempotencyKey;
  }

  get remainingMs(): number {
    return this.#attempt.remainingMs;
  }
}

/** Shows the getters as fields of the context itself, so that `{ ...context }` copies them. Own getters are slow to make. */
const AS_OWN_FIELDS: ProxyHandler<Context> = {
  get: (context, name) => context[name as keyof Context],
  ownKeys: () => FIELDS,
  getOwnPropertyDescriptor: (context, name) =>
    FIELDS.includes(name as string)
      ? { configurable: true, enumerable: true, get: () => context[name as keyof Context] }
      : undefined,
};

/** What an operation, or `reconcile`, is given. */
export const contextOf = (attempt: Attempt): AttemptContext => new Proxy(new Context(attempt), AS_OWN_FIELDS);
