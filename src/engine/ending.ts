// How a call ends: what its caller gets, and what everyone else is told.
import { emit } from '../control/observe.js';
import { discard, RunningAttempt } from './attempt.js';
import type { Call } from './call.js';
import { CircuitOpenError, DeadlineError, OverloadError } from './errors.js';
import { rememberEnding } from './explain.js';
import type { Explanation, Reason } from './explanation.js';
import { fallBack, mayFallBack } from './fallback.js';
import type { Failure, Success } from './outcome.js';
import { linkWhileInUse } from './streaming-result.js';
import type { Attempt } from './transport.js';

export function succeed(call: Call, { value, attempt }: Success): unknown {
  const { settings, attempts } = call;
  call.recordSuccess();
  if (!call.isPlain) handOver(call, attempt, value);
  call.ticket?.succeed();
  if (settings.onEvent)
    emit(settings, { type: 'success', attempts, durationMs: settings.clock.now() - call.startedAt });
  return value;
}

/** The last attempt has turned out to have been applied. */
export function succeedByReconciling(call: Call, value: unknown): unknown {
  discard(call, call.last?.attempt, call.last?.result);
  return succeed(call, { type: 'success', value, attempt: undefined });
}

/** Gives up on a call that may not make its next attempt. */
export function refuse(call: Call, reason: Reason): Promise<unknown> {
  if (call.last || call.cancellation.abortion) return Promise.resolve(giveUp(call, reason));
  // A loop of refusals would never leave the microtask queue.
  const mustYield = reason !== 'deadline' && call.ticket?.dependency.isYieldDue();
  // Made in a microtask of its own, the error has the caller in its stack and few frames of ours, which are costly.
  return (mustYield ? call.cancellation.sleep(0) : Promise.resolve())
    .then(errorBeforeStart.bind(undefined, call, reason))
    .then((error) => giveUp(call, reason, call.cancellation.abortion ? undefined : { error }));
}

/** Gives the last failing value, or a promise of the fallback's, or a rejection. `instead` is an error to reject with. */
export function giveUp(call: Call, reason: Reason, instead?: { readonly error: unknown }): unknown {
  const { last, settings, ticket } = call;
  const { result, wasThrown } = resultOf(call, reason, instead);
  if (last && result !== last.result) discard(call, last.attempt, last.result);
  const ending = { explanation: explanationOf(call, reason, result), serial: call.serial, effect: call.effect };
  const { explanation } = ending;
  ticket?.giveUp(reason);
  call.recordEnding(result, ending);
  rememberEnding(result, ending);
  call.inbound?.onGiveUp(explanation);
  if (settings.onEvent)
    emit(settings, { type: 'give-up', ...explanation, durationMs: settings.clock.now() - call.startedAt });

  if (mayFallBack(call, ending)) return fallBack(call, result, explanation);
  if (!call.isPlain) handOver(call, wasThrown ? undefined : last?.attempt, result);
  return wasThrown ? rejection(result) : result;
}

/** A rejected promise, without the cost of a `throw`, or of Node's watch for a rejection that nobody handles yet. */
const rejection = (error: unknown): object => ({
  // biome-ignore lint/suspicious/noThenProperty: the loop's own promise adopts it
  then: (_: unknown, reject: (error: unknown) => void) => reject(error),
});

/** The caller's signals no longer concern the call, but must still reach a result that is streaming. */
function handOver({ cancellation }: Call, attempt: Attempt | undefined, result: unknown): void {
  const { signals } = cancellation;
  const controller = signals?.length && attempt instanceof RunningAttempt && attempt.controller;
  if (controller) linkWhileInUse(signals, controller, result);
  cancellation.close();
}

function resultOf(
  call: Call,
  reason: Reason,
  instead?: { readonly error: unknown },
): { result: unknown; wasThrown: boolean } {
  const { abortion } = call.cancellation;
  if (instead) return { result: instead.error, wasThrown: true };
  if (abortion && reason !== 'permanent') return { result: abortion.reason, wasThrown: true };
  return call.last as Failure;
}

function errorBeforeStart({ settings, ticket }: Call, reason: Reason): Error {
  if (reason === 'deadline' || !ticket) return new DeadlineError({ policy: settings.name });
  const options = { policy: settings.name, cause: ticket.dependency.lastFailure };
  if (reason === 'circuit-open') return new CircuitOpenError(ticket.dependency.probeInMs(), options);
  return new OverloadError(options, reason === 'overload' ? undefined : 'the server has asked for a long pause');
}

function explanationOf(call: Call, reason: Reason, result: unknown): Explanation {
  const { attempts, mayHaveApplied, history, last } = call;
  const dependency = call.ticket?.dependency;
  let retryAfterMs = last?.verdict.retryAfterMs;
  if (reason === 'circuit-open')
    retryAfterMs = attempts ? dependency?.probeInMs() : (result as CircuitOpenError | undefined)?.retryAfterMs;
  if (reason === 'retry-after') retryAfterMs ??= dependency?.limiter?.dueInMs();
  const safeToRepeat = reason !== 'unsafe' && !(mayHaveApplied && call.effect === 'unprotected');
  return { reason, attempts, mayHaveApplied, safeToRepeat, retryAfterMs, history };
}
