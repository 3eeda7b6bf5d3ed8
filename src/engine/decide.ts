import type { Classification } from '../classify/verdict.js';
import { aboveFloor, type BackoffSettings, backoffMs, isDefaultBackoff } from '../control/backoff.js';
import { anAmount, check } from '../control/check.js';
import { ignore } from '../control/observe.js';
import type { Reason } from './explanation.js';
import type { FailedAttempt } from './options.js';

/** All that is known when an attempt has failed. */
export interface Facts {
  readonly failure: FailedAttempt;
  readonly verdict: Classification;
  /** Why the call must end now, if it must. */
  readonly interruption: 'deadline' | 'aborted' | undefined;
  /** An attempt may have been applied, and the call is not safe to repeat. */
  readonly isUnsafe: boolean;
  /** No further attempt can be built, as when a stream has been read. */
  readonly isSpent: boolean;
  readonly attempts: number;
  readonly maxAttempts: number;
  /** The circuit would refuse a retry. */
  readonly isBlocked: boolean;
  /** The failure was its target's own, and a healthy one is still untried. */
  readonly canFailOver: boolean;
  /** How the dependency stands, which tunes the default backoff. `retry` knows of none. */
  readonly health?: 'lone-failure' | 'in-trouble';
  readonly remainingMs: number;
  /** The `backoffMs` of the decision before this one. */
  readonly previousBackoffMs: number | undefined;
}

/** The options that a decision reads. */
export interface DecisionSettings extends BackoffSettings {
  readonly maxRetryAfterMs: number;
  readonly backoff?: (failure: FailedAttempt) => number;
  readonly reconcile?: unknown;
}

/** What follows a failed attempt. `backoffMs` is the wait before a server's floor or a failover changed it. */
export type Decision =
  /** `hookError` is set if the `backoff` option threw, or gave no number. */
  | { readonly type: 'stop'; readonly reason: Reason; readonly hookError?: { readonly error: unknown } }
  | { readonly type: 'retry'; readonly delayMs: number; readonly backoffMs: number }
  /** Wait, then ask whether the attempt was applied. If it was not, retry, unless `limit` says why not. */
  | {
      readonly type: 'reconcile';
      readonly delayMs: number;
      readonly backoffMs: number;
      readonly limit: Reason | undefined;
    };

/** Decides what follows a failed attempt. It changes nothing, and takes chance only from `settings.random`. */
export function decide(facts: Facts, settings: DecisionSettings): Decision {
  const { verdict, interruption, isUnsafe, remainingMs } = facts;
  // An abort that is not the caller's would only come again.
  const isFinal = verdict.kind === 'permanent' || (verdict.kind === 'aborted' && !interruption);
  if (isFinal) return { type: 'stop', reason: 'permanent' };
  if (interruption) return { type: 'stop', reason: interruption };

  const mustReconcile = isUnsafe && !!settings.reconcile;
  const failsOver = facts.canFailOver && !mustReconcile;
  const floorMs = failsOver ? 0 : (verdict.retryAfterMs ?? 0);
  const limit = limitOn(facts, isUnsafe && !mustReconcile, floorMs > settings.maxRetryAfterMs);
  if (limit && !mustReconcile) return { type: 'stop', reason: limit };

  let backoffMs: number;
  try {
    backoffMs = nextBackoffMs(facts, settings);
  } catch (error) {
    return { type: 'stop', reason: 'permanent', hookError: { error } };
  }
  let delayMs = failsOver ? 0 : backoffMs;
  if (floorMs && floorMs <= settings.maxRetryAfterMs) delayMs = aboveFloor(settings, delayMs, floorMs, remainingMs);
  const fits = delayMs < remainingMs;
  if (!mustReconcile) return fits ? { type: 'retry', delayMs, backoffMs } : { type: 'stop', reason: 'deadline' };
  // An unknown outcome is worth settling even when no retry can follow.
  return fits
    ? { type: 'reconcile', delayMs, backoffMs, limit }
    : { type: 'reconcile', delayMs: remainingMs / 2, backoffMs, limit: limit ?? 'deadline' };
}

/** Why no retry can follow, if none can. */
function limitOn(facts: Facts, isUnsafe: boolean, isWaitTooLong: boolean): Reason | undefined {
  if (facts.verdict.kind === 'already-retried') return 'already-retried';
  if (facts.isSpent || isUnsafe) return 'unsafe';
  if (facts.attempts >= facts.maxAttempts) return 'attempts';
  if (facts.isBlocked) return 'circuit-open';
  return isWaitTooLong ? 'retry-after' : undefined;
}

/** The last wait is at least this share of its ceiling. */
const LAST_WAIT_SHARE = 0.7;

/** A lone failure is retried ten times sooner. The last wait is a long one, so that one blip does not use up every attempt. */
function tunedBackoffMs({ health, attempts, maxAttempts }: Facts, settings: DecisionSettings): number {
  if (attempts > 1 && attempts === maxAttempts - 1)
    return backoffMs({ random: () => LAST_WAIT_SHARE + settings.random() * (1 - LAST_WAIT_SHARE) }, attempts - 1);
  const ms = backoffMs(settings, attempts - 1);
  return attempts === 1 && health === 'lone-failure' ? ms / 10 : ms;
}

function nextBackoffMs(facts: Facts, settings: DecisionSettings): number {
  const { failure, attempts, previousBackoffMs, health } = facts;
  if (!settings.backoff && health && isDefaultBackoff(settings)) return tunedBackoffMs(facts, settings);
  if (!settings.backoff) return backoffMs(settings, attempts - 1, previousBackoffMs);
  const ms = settings.backoff(failure);
  // A promise is refused below, and its rejection must not go unhandled.
  Promise.resolve(ms).catch(ignore);
  check('backoff()', ms, anAmount);
  return ms;
}
