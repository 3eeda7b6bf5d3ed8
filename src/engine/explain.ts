import { MOST_ERRORS_READ } from '../classify/classify.js';
import { type Classification, type Fields, SECONDWIND } from '../classify/verdict.js';
import { isObject } from '../control/check.js';
import type { Settings } from './options.js';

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
  /** The wait that the server or the breaker last asked for. */
  readonly retryAfterMs: number | undefined;
  /** The last 10 failed attempts, oldest first. */
  readonly history: readonly AttemptRecord[];
}

/**
 * What another call would risk by doing the same again. Nothing, for a read. A string is the caller's own key, under
 * which that is safe. True means that it is not: the call was unsafe, or its key was made for it alone.
 */
export type Effect = boolean | string | undefined;

/** An explanation, its call's place in the order in which calls began, and that call's effect. */
type Ending = readonly [explanation: Explanation, serial: number, effect: Effect];

/** What all copies of the library in a process share. */
interface Registry {
  calls: number;
  readonly endings: WeakMap<object, Ending>;
  /** Abort reasons that have cut short a call that is not safe to repeat. */
  readonly unsafe: WeakSet<object>;
  /** Set by `retryContext`: fits a call's settings to the inbound request that is being handled. */
  join?: (settings: Settings) => Settings;
}

let cached: Registry | undefined;

export const registry = (): Registry =>
  (cached ??= (globalThis as Record<symbol, Registry>)[SECONDWIND] ??=
    { calls: 0, endings: new WeakMap(), unsafe: new WeakSet() });

/** Says why the call that gave this error or failing value ended. `undefined` means that we don't know. */
export const explain = (failure: unknown): Explanation | undefined => registry().endings.get(failure as object)?.[0];

/** Keeps the explanation beside the failure, which stays untouched. */
export function remember(failure: unknown, explanation: Explanation, serial: number, effect: Effect): void {
  if (!isObject(failure)) return;
  const earlier = explain(failure);
  // A call nested in a timed-out attempt is aborted with the outer call's error, and must not speak for it.
  const isEcho = earlier && earlier.reason !== 'aborted' && explanation.reason === 'aborted';
  const mayHaveApplied = explanation.mayHaveApplied || !!earlier?.mayHaveApplied;
  registry().endings.set(failure, [{ ...(isEcho ? earlier : explanation), mayHaveApplied }, serial, effect]);
}

/** How a call that began after call number `since` ended, if it gave this failure or one that this wraps. */
export function innerEnding(failure: unknown, since: number): Ending | undefined {
  try {
    let error = failure as Fields | undefined;
    for (
      let readsLeft = MOST_ERRORS_READ;
      error && readsLeft--;
      error = error.cause ?? error.response ?? error.errors?.[0]
    ) {
      const ending = registry().endings.get(error);
      if (ending && ending[1] > since) return ending;
    }
  } catch {
    // A getter that throws hides what lies behind it, and nothing more.
  }
}
