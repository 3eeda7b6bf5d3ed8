// What passes between a call and its dependency. The dependency knows nothing else of the engine.
import type { Classification } from '../classify/verdict.js';
import type { Outcome } from '../control/budget.js';

/** A call, as its dependency sees it. */
export interface Caller {
  /** Attempts started so far. */
  readonly attempts: number;
  readonly maxAttempts: number;
  readonly maxRetryAfterMs: number;
  /** For HTTP, the path with its ids collapsed; for gRPC, the method. */
  readonly endpoint: string | undefined;
  /** The time until its deadline. */
  remainingMs(): number;
  /** How long its next attempt may take. */
  nextTimeoutMs(): number;
  /** Cuts its present wait short, so that it asks again. */
  wake(): void;
}

/** Why a dependency turns a call away. */
export type RefusalReason = 'circuit-open' | 'budget' | 'overload' | 'retry-after' | 'deadline';

export interface Refusal {
  readonly type: 'refusal';
  readonly reason: RefusalReason;
}

/** Ask again when woken, or after `ms` at the latest. */
export interface Wait {
  readonly type: 'wait';
  readonly ms: number;
}

export const refusal = (reason: RefusalReason): Refusal => ({ type: 'refusal', reason });
export const wait = (ms: number): Wait => ({ type: 'wait', ms });

/** What one attempt has shown about the dependency. */
export interface Evidence {
  readonly outcome: Outcome;
  /** Set if it failed. */
  readonly verdict?: Classification;
  /** The failure, in a form that other callers may see. */
  readonly cause?: unknown;
  /** No connection could be made, which is not the fault of one endpoint. */
  readonly isUnreachable?: boolean;
  /** It got no answer in time. */
  readonly isTimeout?: boolean;
  /** A success has said that the quota is spent for this long. */
  readonly quotaWaitMs?: number;
}
