import { type Classification, type Fields, MAYBE_APPLIED, PERMANENT, SECONDWIND } from '../classify/verdict.js';
import { anAmount, check } from '../control/check.js';

/** What our errors take. */
export interface SecondwindErrorOptions {
  /** The last real failure. */
  cause?: unknown;
  /** The policy's name. */
  policy?: string;
}

/** The base of our errors. `instanceof` holds across copies of the library, such as its ESM and CommonJS builds. */
export class SecondwindError extends Error {
  declare static readonly code: string;
  /** A stable name for the kind of error. */
  declare code: string;
  /** The name of the policy that raised it, or for `createFetch` the origin. */
  declare readonly policy: string | undefined;

  static override [Symbol.hasInstance](value: unknown): boolean {
    // biome-ignore-start lint/complexity/noThisInStatic: `this` is the class being asked, which may be a user's subclass
    return (
      super[Symbol.hasInstance](value) ||
      (Object.hasOwn(this, 'code') && (value as SecondwindError | undefined)?.code === this.code)
    );
    // biome-ignore-end lint/complexity/noThisInStatic: see above
  }
}

const named = (message: string, options?: SecondwindErrorOptions): string =>
  options?.policy ? `${options.policy}: ${message}` : message;

/** This is no constructor of the base, since V8 spends a microsecond on each constructor when it captures a stack. */
function label(error: SecondwindError, name: string, code: string, verdict: Classification, policy?: string): void {
  const fields: Fields = error;
  fields.name = name;
  fields.code = code;
  fields.policy = policy;
  fields[SECONDWIND] = verdict;
}

/** Throw it to mark a failure, such as a business rejection, that must not be retried. */
export class PermanentError extends SecondwindError {
  static override readonly code: string = 'SECONDWIND_PERMANENT';

  constructor(message?: string, options?: { cause?: unknown }) {
    super(message, options);
    label(this, 'PermanentError', new.target.code, PERMANENT);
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
    super(message, options);
    const verdict: Classification = { kind: 'transient', mayHaveApplied: mayHaveApplied !== false, retryAfterMs };
    label(this, 'TransientError', new.target.code, verdict);
  }
}

/** An attempt outlasted `timeoutMs`. */
export class TimeoutError extends SecondwindError {
  static override readonly code: string = 'SECONDWIND_TIMEOUT';

  constructor(timeoutMs: number, options?: SecondwindErrorOptions) {
    super(named(`timed out after ${timeoutMs} ms`, options), options);
    label(this, 'TimeoutError', new.target.code, MAYBE_APPLIED, options?.policy);
  }
}

/** The call's deadline passed during an attempt, or before the first. */
export class DeadlineError extends SecondwindError {
  static override readonly code: string = 'SECONDWIND_DEADLINE';

  constructor(options?: SecondwindErrorOptions) {
    super(named('deadline passed', options), options);
    label(this, 'DeadlineError', new.target.code, { kind: 'already-retried', mayHaveApplied: true }, options?.policy);
  }
}

/** The breaker refused the call. Nothing was sent. */
export class CircuitOpenError extends SecondwindError {
  static override readonly code: string = 'SECONDWIND_CIRCUIT_OPEN';
  /** The time until the next probe, or `undefined` while the policy is isolated. */
  declare readonly retryAfterMs: number | undefined;

  constructor(retryAfterMs?: number, options?: SecondwindErrorOptions) {
    super(named('circuit is open', options), options);
    const verdict: Classification = { kind: 'already-retried', mayHaveApplied: false, retryAfterMs };
    label(this, 'CircuitOpenError', new.target.code, verdict, options?.policy);
    this.retryAfterMs = retryAfterMs;
  }
}

/** Too many calls are waiting already. Nothing was sent. */
export class OverloadError extends SecondwindError {
  static override readonly code: string = 'SECONDWIND_OVERLOAD';

  constructor(options?: SecondwindErrorOptions, message = 'too many calls are waiting') {
    super(named(message, options), options);
    label(this, 'OverloadError', new.target.code, { kind: 'already-retried', mayHaveApplied: false }, options?.policy);
  }
}
