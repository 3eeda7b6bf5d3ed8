import type { Jitter } from '../control/backoff.js';
import {
  aBoolean,
  aCount,
  aFunction,
  aLimit,
  anAmount,
  aPositive,
  aString,
  oneOf,
  type Rule,
  type Rules,
} from '../control/check.js';
import { type Clock, type Random, systemClock, systemRandom } from '../control/system.js';
import type { PolicyEvent } from './events.js';
import type { Explanation } from './explanation.js';

/** What an attempt is given. */
export interface AttemptContext<Target = unknown> {
  /** Counted from 1. */
  readonly attempt: number;
  /** Aborts on this attempt's timeout, the deadline or the caller's abort. Never aborted by success. */
  readonly signal: AbortSignal;
  /** The same on every attempt of a call. */
  readonly idempotencyKey: string;
  /** The time until the deadline, or Infinity if there is none. */
  readonly remainingMs: number;
  /** What the previous attempt threw. */
  readonly lastError: unknown;
  /** Where this attempt must go, if the policy has `targets`. */
  readonly target: Target;
}

/** The function to call, and to call again. */
export type Operation<T, Target = unknown> = (context: AttemptContext<Target>) => T | PromiseLike<T>;

/** A failed attempt, which either threw `error` or returned `value`. */
export interface FailedAttempt<T = unknown> {
  readonly error: unknown;
  readonly value: T | undefined;
  /** Counted from 1. */
  readonly attempt: number;
}

/** An answer from `shouldRetry`. `undefined` keeps the built-in verdict. */
export type RetryAdvice = boolean | { afterMs: number } | undefined;

/** An answer from `reconcile`. `applied: false` promises that it never will be; `undefined` means still unknown. */
export type Reconciliation<T> = { applied: true; value: T } | { applied: false } | undefined;

/** Gives a call's result in place of `failure`: what it would have thrown, or its last failing value. */
export type Fallback<Result> = (failure: unknown, explanation: Explanation) => Result | PromiseLike<Result>;

/** Options that hold no shared state. Set them on a policy or for one call. Durations are milliseconds. */
export interface CommonOptions<T = unknown> {
  /** Counts the first. May be Infinity. Default 4. */
  maxAttempts?: number;
  /** The ceiling of the first wait. Default 500. */
  baseDelayMs?: number;
  /** Multiplies the ceiling after each retry. Default 2. */
  factor?: number;
  /** The highest ceiling. Default 30000. */
  maxDelayMs?: number;
  /** Default `'full'`. */
  jitter?: Jitter;
  /** Your own wait after a failed attempt, in place of the four options above. */
  backoff?: (failure: FailedAttempt<T>) => number;
  /** Bounds one attempt, even if it ignores its signal. Default none. */
  timeoutMs?: number;
  /** Bounds the whole call, waits included. Default none. */
  deadlineMs?: number;
  /** A server that asks for a longer wait ends the call at once. Default 60000. */
  maxRetryAfterMs?: number;
  /** Overrides whether a failure could succeed later. It lifts no limit, and never makes an unsafe call safe. */
  shouldRetry?: (failure: FailedAttempt<T>) => RetryAdvice | PromiseLike<RetryAdvice>;
  /** Marks a returned value as a transient failure. A `Response` is also judged by its status. */
  isFailure?: (value: T) => boolean | PromiseLike<boolean>;
  /** When false, only failures known not to have been applied are retried. Default true; for HTTP, by method or key. */
  idempotent?: boolean;
  /** Asks the server, after the backoff, whether a non-idempotent attempt with an unknown outcome was applied. */
  reconcile?: (context: AttemptContext) => Reconciliation<T> | PromiseLike<Reconciliation<T>>;
  /** Ends the call at once with the signal's reason. A policy's signal and a call's both apply. */
  signal?: AbortSignal | null;
  /** Names the policy in errors and events. */
  name?: string;
  /** Runs before each wait. It is not awaited, and cannot change the outcome. */
  onRetry?: (retry: FailedAttempt<T> & { readonly delayMs: number }) => unknown;
  /** Hears everything that happens. It is not awaited, and cannot change the outcome. */
  onEvent?: (event: PolicyEvent) => unknown;
  /** Default: `performance.now` and `setTimeout`. */
  clock?: Clock;
  /** The source of jitter. Default `Math.random`. */
  random?: Random;
}

/** Options of one call. */
export interface RetryOptions<T = unknown> extends CommonOptions<T> {
  /** Given to every attempt of this call. Default: a UUID, made on first use. */
  idempotencyKey?: string;
}

/** Checked options with their defaults. */
export interface Settings extends Readonly<RetryOptions> {
  readonly maxAttempts: number;
  readonly deadlineMs: number;
  readonly maxRetryAfterMs: number;
  readonly clock: Clock;
  readonly random: Random;
  /** One call's choice, on a policy that hedges. */
  readonly hedge?: boolean;
  readonly fallback?: Fallback<unknown>;
  readonly partition?: unknown;
  /** The policy's own signal, which applies beside the call's. */
  readonly policySignal?: AbortSignal | null;
  /** Retries a transient failure although a nested call has given up on it. */
  readonly supervise?: boolean;
}

export const DEFAULTS: Settings = {
  maxAttempts: 4,
  deadlineMs: Infinity,
  maxRetryAfterMs: 60_000,
  clock: systemClock,
  random: systemRandom,
};

export const aClock: Rule = (value) => !(value as Clock | null)?.setTimer && 'a Clock';

export const CALL_RULES: Rules<RetryOptions> = {
  maxAttempts: aCount,
  baseDelayMs: anAmount,
  factor: anAmount,
  maxDelayMs: aLimit,
  jitter: /* @__PURE__ */ oneOf('full', 'equal', 'decorrelated', 'none'),
  deadlineMs: aLimit,
  maxRetryAfterMs: aLimit,
  clock: aClock,
  random: aFunction,
  backoff: aFunction,
  shouldRetry: aFunction,
  isFailure: aFunction,
  reconcile: aFunction,
  onRetry: aFunction,
  onEvent: aFunction,
  timeoutMs: aPositive,
  idempotent: aBoolean,
  idempotencyKey: aString,
  name: aString,
  signal: (value) => value !== null && !(value as AbortSignal).addEventListener && 'an AbortSignal',
};
