// Turns what an attempt returned or threw into an outcome, and into evidence about the dependency.
import { classifyWith, isTimeout } from '../classify/classify.js';
import { isResponse } from '../classify/status.js';
import { ABORTED, type Classification, MAYBE_APPLIED, NOT_SENT } from '../classify/verdict.js';
import { quotaWaitMs } from '../classify/wait-headers.js';
import type { Outcome as Health } from '../control/budget.js';
import { anAmount, check, isObject } from '../control/check.js';
import type { Evidence } from '../dependency/caller.js';
import { discard, type RunningAttempt } from './attempt.js';
import type { Call } from './call.js';
import { TimeoutError } from './errors.js';
import { nestingOf, verdictAfter } from './nesting.js';
import type { RetryAdvice } from './options.js';
import { causeOf, describe, type Failure, type Outcome } from './outcome.js';
import { Cut } from './race.js';
import { worseOf } from './registry.js';
import { responseIn } from './release.js';
import { NotSent } from './transport.js';

export interface Judgement {
  readonly outcome: Outcome;
  readonly evidence: Evidence;
}

const HEALTHY: Evidence = { outcome: 'success' };

function statusOf({ transport }: Call, value: unknown): number | undefined {
  try {
    if (transport.statusOf) return transport.statusOf(value);
    return isResponse(value) ? value.status : undefined;
  } catch {
    // A value whose getters throw is no response.
  }
}

/** Judges a value. The answer is a promise only if a hook must be asked. */
export function judgeValue(call: Call, attempt: RunningAttempt, value: unknown): Judgement | Promise<Judgement> {
  const byStatus = (statusOf(call, value) ?? 0) >= 400 ? failureOf(call, attempt, value, false) : undefined;
  // A transient status needs no second opinion, and its body is often a proxy's error page.
  if (call.settings.isFailure && (!byStatus || byStatus.verdict.kind === 'permanent'))
    return askIsFailure(call, attempt, value, byStatus);
  return byStatus ? askShouldRetry(call, attempt, byStatus) : succeeded(call, attempt, value);
}

/** Judges an error, or the `Cut` of an attempt that was cut short. */
export function judgeError(call: Call, attempt: RunningAttempt, error: unknown): Judgement | Promise<Judgement> {
  let failure: Failure;
  if (error instanceof NotSent) failure = failureOf(call, attempt, error.error, true, NOT_SENT);
  else if (error instanceof Cut) {
    const verdict = error.by === 'hedge' || call.cancellation.abortion ? ABORTED : MAYBE_APPLIED;
    failure = failureOf(call, attempt, attempt.cutShort(error), true, verdict);
  } else failure = failureOf(call, attempt, error, true, call.cancellation.abortion && ABORTED);
  return askShouldRetry(call, attempt, failure);
}

function succeeded({ transport, ticket }: Call, attempt: RunningAttempt, value: unknown): Judgement {
  const outcome: Outcome = { type: 'success', value, attempt };
  if (!ticket?.dependency.settings.throttle) return { outcome, evidence: HEALTHY };
  const waitMs = transport.quotaWaitMs ? transport.quotaWaitMs(value) : isResponse(value) && quotaWaitMs(value.headers);
  return { outcome, evidence: { outcome: 'success', quotaWaitMs: waitMs || undefined } };
}

function classifyFor(call: Call, failure: unknown): Classification {
  try {
    return call.transport.classify?.(failure, call) ?? classifyWith(failure);
  } catch {
    // A getter that throws must not replace the failure being judged.
    return { ...classifyWith(failure), mayHaveApplied: true };
  }
}

/** `known` is the verdict on a failure that the engine has caused itself. */
function failureOf(
  call: Call,
  attempt: RunningAttempt,
  result: unknown,
  wasThrown: boolean,
  known?: Classification,
): Failure {
  const nesting = nestingOf(result, attempt.callsBefore, attempt.knownCalls);
  const verdict = known ?? verdictAfter(nesting, classifyFor(call, result), !!call.settings.supervise);
  return {
    type: 'failure',
    number: attempt.number,
    result,
    wasThrown,
    verdict,
    attempt: !wasThrown || responseIn(result) ? attempt : undefined,
    hookError: undefined,
    nestedEffect: worseOf(nesting.effect, nesting.ending?.effect ?? 'none'),
    holdsUnsafeCall: nesting.effect === 'unprotected',
  };
}

async function askIsFailure(
  call: Call,
  attempt: RunningAttempt,
  value: unknown,
  byStatus: Failure | undefined,
): Promise<Judgement> {
  const hasBody = statusOf(call, value) !== undefined;
  let failure = byStatus;
  try {
    if (await attempt.consult(() => call.settings.isFailure?.(value), hasBody)) {
      const own: Classification = { ...classifyFor(call, value), kind: 'transient' };
      const nesting = nestingOf(value, attempt.callsBefore, attempt.knownCalls);
      failure = failureOf(call, attempt, value, false, verdictAfter(nesting, own, !!call.settings.supervise));
    }
  } catch (error) {
    const isCutShort = call.interruption() || error instanceof TimeoutError;
    // The page behind a failing status need not be what the hook can parse.
    if (byStatus && !isCutShort) return askShouldRetry(call, attempt, byStatus);
    if (hasBody && isBrokenBody(call, error))
      return askShouldRetry(call, attempt, brokenBody(call, attempt, value, error));
    return judged({ ...failureOf(call, attempt, value, false, ABORTED), hookError: { error } });
  }
  return failure ? askShouldRetry(call, attempt, failure) : succeeded(call, attempt, value);
}

function askShouldRetry(call: Call, attempt: RunningAttempt, failure: Failure): Judgement | Promise<Judgement> {
  const { shouldRetry } = call.settings;
  if (!shouldRetry || failure.verdict.kind === 'aborted' || call.cancellation.abortion) return judged(failure);
  const hasBody = !failure.wasThrown && statusOf(call, failure.result) !== undefined;
  return attempt
    .consult(() => shouldRetry(describe(failure)), hasBody)
    .then((advice) => judged({ ...failure, verdict: advised(failure.verdict, advice) }, failure.verdict))
    .catch((error) =>
      judged(
        hasBody && isBrokenBody(call, error)
          ? brokenBody(call, attempt, failure.result, error, failure.verdict)
          : { ...failure, hookError: { error } },
      ),
    );
}

function advised(verdict: Classification, advice: RetryAdvice): Classification {
  if (advice === false) return { ...verdict, kind: 'permanent' };
  if (!advice) return verdict;
  const kind = verdict.kind === 'already-retried' ? verdict.kind : 'transient';
  if (!isObject(advice)) return { ...verdict, kind };
  check('afterMs', advice.afterMs, anAmount);
  return { ...verdict, kind, retryAfterMs: Math.max(advice.afterMs, verdict.retryAfterMs ?? 0) };
}

/** Whether a hook failed because the response that it was reading stalled or was cut. */
const isBrokenBody = (call: Call, error: unknown): boolean =>
  !call.interruption() && classifyWith(error).kind === 'transient';

/** The attempt has failed with the hook's error. What the response's head said still counts. */
function brokenBody(
  call: Call,
  attempt: RunningAttempt,
  response: unknown,
  error: unknown,
  head?: Classification,
): Failure {
  const kind = head?.kind === 'already-retried' ? head.kind : 'transient';
  discard(call, attempt, response);
  return failureOf(call, attempt, error, true, { ...head, kind, mayHaveApplied: true });
}

/** `own` is the verdict from before `shouldRetry` had its say. */
function judged(failure: Failure, own = failure.verdict): Judgement {
  const { verdict, wasThrown } = failure;
  // Declining to retry a recognised outage does not make the dependency healthy.
  const outcome = healthOf(own.kind === 'transient' ? own : verdict);
  return {
    outcome: failure,
    evidence: {
      outcome,
      verdict,
      cause: causeOf(failure),
      isUnreachable: wasThrown && !verdict.mayHaveApplied,
      isTimeout: isTimeout(failure.result, verdict),
    },
  };
}

function healthOf({ kind, throttled }: Classification): Health {
  if (kind === 'aborted') return 'ignored';
  if (throttled) return 'throttled';
  return kind === 'permanent' ? 'success' : 'failure';
}
