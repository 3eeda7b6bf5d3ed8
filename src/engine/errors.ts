import { type Classification, MAYBE_APPLIED, PERMANENT, SECONDWIND } from '../classify/verdict.js';
import { anAmount, check } from '../control/check.js';

/** What our errors take. */
export interface SecondwindErrorOptions {
  /** The last real failure. */
  cause?: unknown;
  /** The policy's name. */
  policy?: string;
}

/** The base of our errors. `instanceof` holds across copies of the library, such as its ESM and CommonJS builds. */
class SecondwindError extends Error {
  declare static readonly code: string;
  /** A stable name for the kind of error. */
  declare code: string;
  /** The name of the policy that raised it, or for `createFetch` the origin. */
  declare readonly policy: string | undefined;

  constructor(name: string, verdict: Classification, message?: string, options?: SecondwindErrorOptions) {
    super(options?.policy ? `${options.policy}: ${message}` : message, options);
    Object.assign(this, { name, code: new.target.code, policy: options?.policy, [SECONDWIND]: verdict });
  }

  static override [Symbol.hasInstance](value: unknown): boolean {
    // biome-ignore-start lint/complexity/noThisInStatic: `this` is the class being asked, which may be a user's subclass
    return (
      super[Symbol.hasInstance](value) ||
      (Object.hasOwn(this, 'code') && (value as SecondwindError | undefined)?.code === this.code)
    );
    // biome-ignore-end lint/complexity/noThisInStatic: see above
  }
}

/** Throw it to mark a failure, such as a business rejection, that must not be retried. */
export class PermanentError extends SecondwindError {
  static override readonly code: string = 'SECONDWIND_PERMANENT';

  constructor(message?: string, options?: { cause?: unknown }) {
    super('PermanentError', PERMANENT, message, options);
  }
}

/** Options of `TransientError`. */
export interface TransientErrorOptions {
  cause?: unknown;
  /** The least time to wait before the next attempt. Default none. */
  retryAfterMs?: number;
  /** Pass false if you know that the operation had no effect. Default true. */
  mayHaveApplied?: boolean;
}

/** Throw it to mark a failure that could succeed later. */
export class TransientError extends SecondwindError {
  static override readonly code: string = 'SECONDWIND_TRANSIENT';

  constructor(message?: string, options: TransientErrorOptions = {}) {
    const { retryAfterMs, mayHaveApplied } = options;
    if (retryAfterMs !== undefined) check('retryAfterMs', retryAfterMs, anAmount);
    super(
      'TransientError',
      { kind: 'transient', mayHaveApplied: mayHaveApplied !== false, retryAfterMs },
      message,
      options,
    );
  }
}

/** An attempt outlasted `timeoutMs`. */
export class TimeoutError extends SecondwindError {
  static override readonly code: string = 'SECONDWIND_TIMEOUT';

  constructor(timeoutMs: number, options?: SecondwindErrorOptions) {
    super('TimeoutError', MAYBE_APPLIED, `timed out after ${timeoutMs} ms`, options);
  }
}

/** The call's deadline passed during an attempt, or before the first. */
export class DeadlineError extends SecondwindError {
  static override readonly code: string = 'SECONDWIND_DEADLINE';

  constructor(options?: SecondwindErrorOptions) {
    super('DeadlineError', { kind: 'already-retried', mayHaveApplied: true }, 'deadline passed', options);
  }
}

/** The breaker refused the call. Nothing was sent. */
export class CircuitOpenError extends SecondwindError {
  static override readonly code: string = 'SECONDWIND_CIRCUIT_OPEN';
  /** The time until the next probe, or `undefined` while the policy is isolated. */
  declare readonly retryAfterMs: number | undefined;

  constructor(retryAfterMs?: number, options?: SecondwindErrorOptions) {
    super(
      'CircuitOpenError',
      { kind: 'already-retried', mayHaveApplied: false, retryAfterMs },
      'circuit is open',
      options,
    );
    this.retryAfterMs = retryAfterMs;
  }
}

/** Too many calls are waiting already. Nothing was sent. */
export class OverloadError extends SecondwindError {
  static override readonly code: string = 'SECONDWIND_OVERLOAD';

  constructor(options?: SecondwindErrorOptions, message = 'too many calls are waiting') {
    super('OverloadError', { kind: 'already-retried', mayHaveApplied: false }, message, options);
  }
}
