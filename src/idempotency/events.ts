import type { IdempotencyProblem } from './errors.js';

/** Everything that idempotency's `onEvent` is told. `key` is the derived key. */
export type IdempotencyEvent =
  /** A handler has run. */
  | { type: 'ran'; key: string }
  /** A duplicate was given the first run's result. */
  | { type: 'replayed'; key: string }
  /** A call was answered with one of our problems. It has no `key` if that was the problem. */
  | { type: 'refused'; key: string | undefined; code: IdempotencyProblem }
  /** A run has ended with an unknown outcome, or a duplicate has met one that nothing could settle. */
  | { type: 'unsettled'; key: string }
  /** The store failed, or did not answer in time. */
  | { type: 'store-failed'; error: unknown };
