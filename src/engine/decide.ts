import type { Classification } from '../classify/verdict.js';
import { aboveFloor, backoffMs } from '../control/backoff.js';
import { anAmount, check } from '../control/check.js';
import { type Attempt, consult } from './attempt.js';
import { Context } from './context.js';
import { emit, observe } from './events.js';
import { type Reason, registry } from './explain.js';
import type { Settings } from './options.js';
import { release } from './release.js';

/**
 * Decides what follows a failed attempt, and backs off if that is a retry. Gives the reason to stop, if there is one.
 * It is not async, since each call in backoff would hold its frame.
 */
export function decide(attempt: Attempt): Reason | Promise<Reason | undefined> {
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
  if (!reconcile && guard?.askBudget(call) === 'budget') return 'budget';

  emit(settings, { type: 'retry', attempt: attempt.ordinal, delayMs });
  if (onRetry) observe(onRetry, { delayMs, ...attempt.describe() }).catch(reportTo(settings));
  const sleeping = call.sleepFor(delayMs);
  return reconcile ? sleeping.then(() => call.interruption() ?? settle(attempt, reconcile, limit)) : sleeping;
}

const reportTo =
  (settings: Settings) =>
  (error: unknown): void =>
    emit(settings, { type: 'hook-error', error });

/** Asks the server about an unknown outcome. An attempt that it finds applied becomes a success. */
async function settle(
  attempt: Attempt,
  reconcile: NonNullable<Settings['reconcile']>,
  limit?: Reason,
): Promise<Reason | undefined> {
  const { call } = attempt;
  const asking = consult(call, (own) => reconcile(new Context(own)), call.nextTimeoutMs());
  const answer = await asking.catch(reportTo(call.settings));
  if (answer?.applied) {
    release(attempt.result);
    attempt.result = answer.value;
    attempt.threw = attempt.verdict = undefined;
    return;
  }
  call.mayHaveApplied = answer?.applied !== false;
  return call.mayHaveApplied ? (call.interruption() ?? 'unsafe') : limit;
}
