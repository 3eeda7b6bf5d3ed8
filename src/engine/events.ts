import type { DependencyEvent } from '../dependency/stats.js';
import type { AttemptRecord, Explanation } from './explanation.js';

/** What one call tells `onEvent`. */
export type CallEvent =
  /** An attempt is starting. */
  | { type: 'attempt'; attempt: number }
  /** An attempt failed. */
  | ({ type: 'failure' } & AttemptRecord)
  /** A wait before the next attempt is starting. */
  | { type: 'retry'; attempt: number; delayMs: number }
  /** The attempt that starts next is a copy of one that is still running. */
  | { type: 'hedge'; attempt: number }
  /** The call succeeded. */
  | { type: 'success'; attempts: number; durationMs: number }
  /** The call ended without success. */
  | ({ type: 'give-up'; durationMs: number } & Explanation)
  /** `onRetry` or `reconcile` threw. */
  | { type: 'hook-error'; error: unknown };

/** Everything that `onEvent` is told. `policy` is the policy's name, or for `createFetch` the origin. */
export type PolicyEvent = (CallEvent | DependencyEvent) & { policy: string | undefined };
