import type { Classification } from '../classify/verdict.js';

/** Why a call ended without success. */
export type Reason =
  | 'permanent'
  | 'attempts'
  | 'deadline'
  | 'budget'
  | 'circuit-open'
  | 'unsafe'
  | 'retry-after'
  | 'already-retried'
  | 'overload'
  | 'aborted';

/** One failed attempt. */
export interface AttemptRecord extends Classification {
  /** Counted from 1. */
  readonly attempt: number;
  /** What it threw, or `undefined` if it returned a failing value. */
  readonly error: unknown;
}

/** How a call ended. */
export interface Explanation {
  readonly reason: Reason;
  /** Attempts started. */
  readonly attempts: number;
  /** True if any attempt may have taken effect. */
  readonly mayHaveApplied: boolean;
  /** False if making the same call again could repeat an effect, whatever the reason for which this one ended. */
  readonly safeToRepeat: boolean;
  /** The wait that the server or the breaker last asked for. */
  readonly retryAfterMs: number | undefined;
  /** The last 10 failed attempts, oldest first. */
  readonly history: readonly AttemptRecord[];
}

/** Whether the layers above must not repeat a call that ended so. `isLeftToCaller` means that they were to do the retrying. */
export function endsRetries({ reason, attempts, safeToRepeat }: Explanation, isLeftToCaller = false): boolean {
  if (!safeToRepeat || reason === 'already-retried') return true;
  const triedOnce = isLeftToCaller || (reason === 'attempts' && attempts === 1);
  return !triedOnce && reason !== 'permanent' && reason !== 'aborted';
}
