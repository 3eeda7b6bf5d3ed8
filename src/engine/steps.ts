// The steps between which the loop moves.
import { emit, observe } from '../control/observe.js';
import type { Permit } from '../dependency/permit.js';
import { discard, RunningAttempt } from './attempt.js';
import type { Call } from './call.js';
import { contextOf } from './context.js';
import type { Facts } from './decide.js';
import { type Judgement, judgeError, judgeValue } from './judge.js';
import type { Reconciliation } from './options.js';
import { describe, type Failure, type Outcome } from './outcome.js';

/** The last failure is kept until now, since a call that is stopped while it waits hands it to the caller. */
export function startAttempt(call: Call, permit: Permit | undefined): RunningAttempt {
  if (call.last && permit?.kind !== 'hedge') discard(call, call.last.attempt, call.last.result);
  return new RunningAttempt(call, call.countAttempt(), permit?.replica?.target);
}

/** Judges an attempt that has settled. The answer is a promise only if a hook must be asked. */
export function judge(
  call: Call,
  attempt: RunningAttempt,
  result: unknown,
  wasThrown: boolean,
): Judgement | Promise<Judgement> {
  attempt.endRace();
  try {
    return wasThrown ? judgeError(call, attempt, result) : judgeValue(call, attempt, result);
  } catch (error) {
    // The result could not even be inspected, as with a revoked proxy.
    return judgeError(call, attempt, error);
  }
}

/** Makes one attempt, tells the call and the dependency what it came to, and gives what `next` makes of that. */
export function attemptOnce<T>(call: Call, permit: Permit | undefined, next: (outcome: Outcome) => T): Promise<T> {
  const attempt = startAttempt(call, permit);
  return attempt.send().then(
    (value) => conclude(call, permit, judge(call, attempt, value, false), next),
    (error) => conclude(call, permit, judge(call, attempt, error, true), next),
  ) as Promise<T>;
}

function conclude(
  call: Call,
  permit: Permit | undefined,
  judgement: Judgement | Promise<Judgement>,
  next: (outcome: Outcome) => unknown,
): unknown {
  if ('then' in judgement) return concludeLater(call, permit, judgement, next);
  const { outcome, evidence } = judgement;
  if (outcome.type === 'failure') call.recordFailure(outcome);
  if (permit) call.ticket?.settle(permit, evidence);
  return next(outcome);
}

const concludeLater: typeof conclude = async (call, permit, judgement, next) =>
  conclude(call, permit, await judgement, next);

export function factsOf(call: Call, failure: Failure): Facts {
  const { transport, ticket } = call;
  return {
    failure: describe(failure),
    verdict: failure.verdict,
    interruption: call.interruption(),
    isUnsafe: failure.holdsUnsafeCall || (call.mayHaveApplied && !transport.safety.isIdempotent),
    isSpent: !!transport.isSpent?.(),
    attempts: call.attempts,
    maxAttempts: call.maxAttempts,
    isBlocked: !!ticket?.isBlocked,
    canFailOver: !!ticket?.canFailOver(failure.verdict),
    health: ticket?.healthAfter(failure.verdict),
    remainingMs: call.remainingMs(),
    previousBackoffMs: call.backoffMs,
  };
}

export function announceRetry(
  call: Call,
  failure: Failure,
  { delayMs, backoffMs }: { delayMs: number; backoffMs: number },
): void {
  const { settings } = call;
  call.recordBackoff(backoffMs);
  call.forgetNested();
  emit(settings, { type: 'retry', attempt: failure.number, delayMs });
  if (!settings.onRetry) return;
  observe(settings.onRetry, { delayMs, ...describe(failure) }).catch((error) =>
    emit(settings, { type: 'hook-error', error }),
  );
}

/** Asks the server about an unknown outcome. A hook that fails leaves it unknown. */
export async function reconcile(call: Call): Promise<Reconciliation<unknown>> {
  const { settings } = call;
  if (call.interruption()) return;
  const asking = new RunningAttempt(call, call.attempts);
  try {
    return await asking.consult(() => settings.reconcile?.(contextOf(asking)), true);
  } catch (error) {
    emit(settings, { type: 'hook-error', error });
  }
}
