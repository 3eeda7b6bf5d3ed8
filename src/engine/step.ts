import { ABORTED, type Classification, MAYBE_APPLIED } from '../classify/verdict.js';
import { uuid } from '../control/system.js';
import type { Call } from './call.js';
import { DeadlineError, TimeoutError } from './errors.js';
import type { AttemptContext } from './options.js';
import { release } from './release.js';

/** One stretch of a call that an abort or a timer can cut short: an attempt, an async hook or a wait. */
export class Step {
  declare readonly call: Call;
  declare controller: AbortController | undefined;
  /** Set once the step has failed. */
  declare verdict: Classification | undefined;
  /** Ends the step's race. */
  declare wake: (() => void) | undefined;

  constructor(call: Call) {
    this.call = call;
    this.controller = this.verdict = this.wake = undefined;
  }

  /**
   * Settles as `work` does, or throws if an abort, the deadline or `timeoutMs` comes first.
   * Without work it only waits. `Promise.race` would cost more, and leak on a shared promise.
   */
  async race<T>(
    timeoutMs: number,
    work?: (step: this) => T | PromiseLike<T>,
    remainingMs = this.call.remainingMs(),
  ): Promise<T> {
    const { call } = this;
    const limitMs = Math.min(timeoutMs, remainingMs);
    let pending: Promise<T> | undefined;
    let cancelTimer: (() => void) | undefined;
    try {
      const value = await new Promise((resolve, reject) => {
        this.wake = () => resolve(this);
        call.step = this;
        if (call.abort) call.onAbort();
        if (limitMs < Infinity) cancelTimer = call.settings.clock.setTimer(this.wake, limitMs);
        pending = work && Promise.resolve(work(this));
        pending?.then(resolve, reject);
      });
      if (value !== this || !work) return value as T;
    } finally {
      // Here, and not in whoever woke us: on Workers a timer belongs to one request.
      cancelTimer?.();
    }

    // Made after an `await`, so that its stack leads back to the caller.
    const options = call.errorOptions();
    const isTimeout = timeoutMs < remainingMs;
    const error = call.abort
      ? call.abort.error
      : isTimeout
        ? new TimeoutError(timeoutMs, options)
        : new DeadlineError(options);
    // Timers round down, so the clock alone may say that time is left.
    if (!isTimeout && !call.abort) call.deadlineAt = -Infinity;
    this.verdict = call.abort ? ABORTED : MAYBE_APPLIED;
    pending?.then(release, release);
    this.useController().abort(error);
    throw error;
  }

  /** A controller costs more than the rest of a call, so it is made only when needed. */
  useController(): AbortController {
    this.controller ??= new AbortController();
    return this.controller;
  }
}

export class Context implements AttemptContext {
  declare readonly attempt: number;
  declare readonly lastError: unknown;
  readonly #step: Step;

  constructor(step: Step) {
    this.#step = step;
    this.attempt = step.call.attempts;
    this.lastError = step.call.last?.error;
  }

  get signal(): AbortSignal {
    return this.#step.useController().signal;
  }

  get idempotencyKey(): string {
    const { call } = this.#step;
    call.key ??= call.settings.idempotencyKey ?? uuid();
    return call.key;
  }

  get remainingMs(): number {
    return this.#step.call.remainingMs();
  }
}
