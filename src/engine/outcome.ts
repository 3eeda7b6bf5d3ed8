import type { Classification } from '../classify/verdict.js';
import type { AttemptRecord } from './explanation.js';
import type { FailedAttempt } from './options.js';
import type { Effect } from './registry.js';
import type { Attempt } from './transport.js';

/** What an attempt came to, once it has been judged. */
export type Outcome = Success | Failure;

export interface Success {
  readonly type: 'success';
  readonly value: unknown;
  /** `undefined` for a value that `reconcile` found. */
  readonly attempt: Attempt | undefined;
}

export interface Failure {
  readonly type: 'failure';
  /** The attempt's number. */
  readonly number: number;
  /** What it threw, or the failing value that it returned. */
  readonly result: unknown;
  readonly wasThrown: boolean;
  readonly verdict: Classification;
  /** Set if the result may hold a connection, which must be freed unless it goes to the caller. */
  readonly attempt: Attempt | undefined;
  /** Set if a hook threw, or was cut short. The call ends with this error. */
  readonly hookError: { readonly error: unknown } | undefined;
  /** The worst effect of the calls inside it. */
  readonly nestedEffect: Effect;
  /** One of those calls may have been applied, and is not safe to repeat. */
  readonly holdsUnsafeCall: boolean;
}

export const describe = ({ wasThrown, result, number }: Failure): FailedAttempt => ({
  error: wasThrown ? result : undefined,
  value: wasThrown ? undefined : result,
  attempt: number,
});

export const recordOf = ({ number, wasThrown, result, verdict }: Failure): AttemptRecord => ({
  attempt: number,
  error: wasThrown ? result : undefined,
  ...verdict,
});

/** The failure as a `cause`. A response holds a URL and headers that must not reach logs, or other callers, through us. */
export const causeOf = ({ wasThrown, result, verdict }: Failure): unknown =>
  !wasThrown && verdict.status ? { status: verdict.status } : result;
