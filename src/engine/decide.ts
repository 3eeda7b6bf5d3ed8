import type { Classification } from '../classify/verdict.js';
import { aboveFloor, backoffMs } from '../control/backoff.js';
import { anAmount, check } from '../control/check.js';
import type { Attempt } from './attempt.js';
import { emit, observe } from './events.js';
import type { Reason } from './explain.js';
import { describe } from './judge.js';
import { release } from './release.js';
import { Context, Step } from './step.js';

/**
 * Decides what follows a failed attempt, and backs off if that is a retry. Gives the reason to stop, if there is one.
 * An attempt that `reconcile` finds applied becomes a success.
 */
export async function decide(attempt: Attempt): Promise<Reason | undefined> {
  const { call } = attempt;
  const { settings, guard } = call;
  const { backoff, onRetry } = settings;
  const { kind, retryAfterMs = 0 } = attempt.verdict as Classification;
  const interruption = call.interruption();
  if (kind === 'permanent' || (kind === 'aborted' && !call.abort)) return 'permanent';
  if (interruption) return interruption;

  const isUnsafe = call.mayHaveApplied && !call.isIdempotent;
  const reconcile = isUnsafe && settings.reconcile;
  let limit: Reason | undefined;
  if (kind === 'already-retried') limit = kind;
  else if (call.isSingleUse || (isUnsafe && !reconcile)) limit = 'unsafe';
  else if (call.attempts >= settings.maxAttempts) limit = 'attempts';
  // An unknown outcome is worth settling even when no retry can follow.
  if (limit && !reconcile) return limit;
  if (guard?.blocks(call)) return 'circuit-open';
  if (retryAfterMs > settings.maxRetryAfterMs) return 'retry-after';

  let delayMs = backoff ? backoff(describe(attempt)) : backoffMs(settings, call.attempts - 1, call.backoffMs);
  check('backoff()', delayMs, anAmount);
  call.backoffMs = delayMs;
  if (retryAfterMs) delayMs = aboveFloor(settings, delayMs, retryAfterMs, call.remainingMs());
  if (delayMs >= call.remainingMs()) return 'deadline';
  if (!reconcile && guard?.askBudget(call, false) === 'budget') return 'budget';

  const reportError = (error: unknown): void => emit(settings, { type: 'hook-error', error });
  emit(settings, { type: 'retry', attempt: attempt.ordinal, delayMs });
  if (onRetry) observe(onRetry, { ...describe(attempt), delayMs }).catch(reportError);
  const notBefore = settings.clock.now() + retryAfterMs;
  await new Step(call).race(delayMs);
  // Timers may fire up to 1 ms early.
  if (settings.clock.now() < notBefore) await new Step(call).race(1);
  if (!reconcile || call.interruption()) return;

  const asking = new Step(call).race(call.nextTimeoutMs(), (step) => reconcile(new Context(step)));
  const answer = await asking.catch(reportError);
  if (answer?.applied) {
    release(attempt.result);
    attempt.value = answer.value;
    attempt.threw = attempt.verdict = undefined;
    return;
  }
  call.mayHaveApplied = answer?.applied !== false;
  return call.mayHaveApplied ? (call.interruption() ?? 'unsafe') : limit;
}
