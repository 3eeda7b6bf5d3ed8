// What a client supplies to the engine, and what it is given in return.
import type { Classification } from '../classify/verdict.js';
import type { AttemptRecord } from './explanation.js';
import type { FailedAttempt } from './options.js';

/** Whether a call may be made more than once. */
export interface Safety {
  /** If false, it is repeated only after a failure that proves that nothing was applied. */
  readonly isIdempotent: boolean;
  /** It changes something, so a losing copy could land after the caller's next write. It is hedged only on request. */
  readonly isWrite?: boolean;
  /** The idempotency key that every attempt carries. */
  readonly key?: string;
  /** The key was made for this call alone, so a new call would have another. */
  readonly isKeyGenerated?: boolean;
}

/** One attempt, as its transport sees it. */
export interface Attempt {
  /** Counted from 1. */
  readonly number: number;
  /** Where it must go, if the policy has `targets`. */
  readonly target: unknown;
  /** The attempt that failed last, if one has. */
  readonly previous: FailedAttempt | undefined;
  /** Infinity if it has none. */
  readonly timeoutMs: number;
  /** The time until the call's deadline. */
  readonly remainingMs: number;
  /** The time until whoever sent the request that this server is handling stops waiting. */
  readonly inboundMs: number;
  /** The same on every attempt. Without one in `Safety`, it is made when first read. */
  readonly idempotencyKey: string;
  /** False if no timeout, deadline, abort or hedge can end it early. */
  readonly canBeCut: boolean;
  /** It has been cancelled, or its call has been aborted, so nothing more should be sent. */
  readonly isCancelled: boolean;
  /** Aborts when the attempt is cancelled. It is made when first read. */
  readonly signal: AbortSignal;
  /** Calls `hook` when the attempt is cancelled, or at once if it has been. It costs far less than `signal`. */
  onCancel(hook: (reason: unknown) => void): void;
  /** Aborts `signal`, and calls the hooks. */
  cancel(reason?: unknown): void;
}

/** What a call has been through. */
export interface Progress {
  /** Attempts started. */
  readonly attempts: number;
  /** The last 10 that have failed. */
  readonly history: readonly AttemptRecord[];
  readonly mayHaveApplied: boolean;
}

/** One call of a client. Only `safety` and `send` are needed. */
export interface Transport<Value = unknown> {
  readonly safety: Safety;
  /** What is being called, such as a path. One that is broken does not take the dependency's others down. */
  readonly endpoint?: string;
  /** Without `timeoutMs`, an attempt that has been silent for 30 s gets a second copy. Default false. */
  readonly isCopiedIfSilent?: boolean;
  /** The caller's signal, if the client has a place of its own for one. */
  readonly signal?: AbortSignal | null;
  /** Builds and sends one attempt. Throw a `NotSent` if nothing went out and no retry should follow. */
  send(attempt: Attempt): Value | PromiseLike<Value>;
  /** The HTTP status of a value, if it has one. From 400 it is a failure. Default: that of a `Response`. */
  statusOf?(value: Value): number | undefined;
  /** Judges an error or a failing value. Default: `classify`. */
  classify?(failure: unknown, progress: Progress): Classification;
  /** Frees what a value, or an error with a `response`, holds. The attempt is then cancelled. Default: a `Response`'s body. */
  discard?(result: unknown): void;
  /** Whether no further attempt can be built, as when a stream has been read. Default false. */
  isSpent?(): boolean;
  /** For how long a success says that the quota is spent. Default: what a `Response`'s headers say. */
  quotaWaitMs?(value: Value): number | undefined;
  /** For a client that cancels without a signal. It is given the function that aborts the call. */
  onStart?(abort: (reason: unknown) => void): void;
}

/** Thrown by `send` for an error that came before anything was sent. The call ends with that error. */
export class NotSent {
  readonly error: unknown;

  constructor(error: unknown) {
    this.error = error;
  }
}
