import type { Classification } from '../classify/verdict.js';
import { aboveFloor, backoffMs } from '../control/backoff.js';
import { anAmount, check } from '../control/check.js';
import { type Attempt, consult } from './attempt.js';
import { Context } from './context.js';
import { emit, observe } from './events.js';
import { type Reason, registry } from './explain.js';
import { release } from './release.js';

/**
 * Decides what follows a failed attempt, and backs off if that is a retry. Gives the reason to stop, if there is one.
 * An attempt that `reconcile` finds applied becomes a success.
 */
export async function decide(attempt: Attempt): Promise<Reason | undefined> {
  const { call } = attempt;
  const { settings, guard } = call;
  const { backoff, onRetry } = settings;
  const { kind, retryAfterMs } = attempt.verdict as Classification;
  const interruption = call.interruption();
  if (kind === 'permanent' || (kind === 'aborted' && !call.aborting)) return 'permanent';
  if (interruption) return interruption;

  const isUnsafe = call.mayHaveApplied && (!call.isIdempotent || registry().unsafe.has(attempt.result as object));
  const reconcile = isUnsafe && settings.reconcile;
  let limit: Reason | undefined;
  if (kind === 'already-retried') limit = kind;
  else if (call.isSingleUse || (isUnsafe && !reconcile)) limit = 'unsafe';
  else if (call.attempts >= settings.maxAttempts) limit = 'attempts';
  // An unknown outcome is worth settling even when no retry can follow.
  if (limit && !reconcile) return limit;
  if (guard?.blocks(call)) return 'circuit-open';
  const failsOver = !reconcile && guard?.canFailOver(attempt);
  const floorMs = (!failsOver && retryAfterMs) || 0;
  if (floorMs > settings.maxRetryAfterMs) return 'retry-after';

  let delayMs = backoff ? backoff(attempt.describe()) : backoffMs(settings, call.attempts - 1, call.backoffMs);
  check('backoff()', delayMs, anAmount);
  call.backoffMs = delayMs;
  if (failsOver) delayMs = 0;
  if (floorMs) delayMs = aboveFloor(settings, delayMs, floorMs, call.timeLeft());
  if (delayMs >= call.timeLeft()) return 'deadline';
  if (!reconcile && guard?.askBudget(call, false) === 'budget') return 'budget';

  const reportError = (error: unknown): void => emit(settings, { type: 'hook-error', error });
  emit(settings, { type: 'retry', attempt: attempt.ordinal, delayMs });
  if (onRetry) observe(onRetry, { ...attempt.describe(), delayMs }).catch(reportError);
  await call.sleepFor(delayMs);
  if (!reconcile || call.interruption()) return;

  const answer = await consult(call, (asking) => reconcile(new Context(asking)), call.nextTimeoutMs()).catch(
    reportError,
  );
  if (answer?.applied) {
    release(attempt.result);
    attempt.result = answer.value;
    attempt.threw = attempt.verdict = undefined;
    return;
  }
  call.mayHaveApplied = answer?.applied !== false;
  return call.mayHaveApplied ? (call.interruption() ?? 'unsafe') : limit;
}
