import { ABORTED, MAYBE_APPLIED } from '../classify/verdict.js';
import type { Attempt } from './attempt.js';
import { DeadlineError, TimeoutError } from './errors.js';
import { release } from './release.js';

/**
 * Runs `work` until it settles, or until an abort, the deadline or `timeoutMs`. The attempt takes the result, and
 * the promise gives what `next` makes of it. Callbacks cost less than `await`, and `Promise.race` leaks.
 */
export function race(
  attempt: Attempt,
  work: (attempt: Attempt) => unknown,
  timeoutMs: number,
  remainingMs: number,
  next: (attempt: Attempt) => unknown,
): Promise<unknown> {
  const { call } = attempt;
  const limitMs = Math.min(timeoutMs, remainingMs);
  let isOver: boolean | undefined;
  let cancelTimer: (() => void) | undefined;
  let resolve: ((outcome: unknown) => void) | undefined;
  let raced: Promise<unknown> | undefined;
  let pending: unknown;

  // Called with no result when the race is lost.
  const finish = (...outcome: [result?: unknown, threw?: boolean]): unknown => {
    if (isOver) return release(outcome[0]);
    isOver = true;
    cancelTimer?.();
    attempt.result = outcome[0];
    attempt.threw = outcome[1];
    if (!resolve) return next(attempt);
    try {
      resolve(outcome.length ? next(attempt) : cutShort(attempt, timeoutMs < remainingMs && timeoutMs).then(next));
    } catch (error) {
      resolve(Promise.reject(error));
    }
  };

  if (limitMs < Infinity || call.signals.length) {
    raced = new Promise((settle) => {
      resolve = settle;
    });
    call.wake = finish;
    if (limitMs < Infinity) cancelTimer = call.settings.clock.setTimer(finish, limitMs);
    if (call.aborting) call.onAbort();
  }
  try {
    pending = work(attempt);
  } catch (error) {
    pending = Promise.reject(error);
  }
  pending = Promise.resolve(pending).then(finish, (error) => finish(error, true));
  return raced ?? (pending as Promise<unknown>);
}

async function cutShort(attempt: Attempt, timeoutMs: number | false): Promise<Attempt> {
  const { call } = attempt;
  const { aborting } = call;
  // Once the caller's promise follows this one, the error's stack leads back to the caller.
  await await undefined;
  const options = call.errorOptions();
  // An endless call must not grow a chain of timeouts.
  if (timeoutMs && options.cause instanceof TimeoutError) options.cause = options.cause.cause;
  // Timers round down, so the clock alone may say that time is left.
  if (!timeoutMs && !aborting) call.deadlineAt = -Infinity;
  attempt.threw = true;
  attempt.result = aborting
    ? aborting.error
    : timeoutMs
      ? new TimeoutError(timeoutMs, options)
      : new DeadlineError(options);
  attempt.verdict = aborting ? ABORTED : MAYBE_APPLIED;
  attempt.useController().abort(attempt.result);
  return attempt;
}
