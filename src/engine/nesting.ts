// A call that an operation makes before its first `await` is known to be nested in it. A later one is known only by
// its failure: if a call that began after the attempt ended with the same one, it is taken to be nested.
import { MOST_ERRORS_READ } from '../classify/classify.js';
import type { Classification, Fields } from '../classify/verdict.js';
import { isObject } from '../control/check.js';
import { traceOf } from './explain.js';
import { type Effect, type Ending, type NestedCall, registry, worseOf } from './registry.js';

/** What the calls inside a failed attempt came to. */
export interface Nesting {
  /** That of the call whose failure the attempt has passed on. */
  readonly ending: Ending | undefined;
  /** That call is known to be the first thing that the attempt did. */
  readonly isAlone: boolean;
  /** The worst effect that any of them may have had. */
  readonly effect: Effect;
}

/** The failure, and those that it wraps. */
function chainOf(failure: unknown): unknown[] {
  const chain = [failure];
  try {
    for (let index = 0; index < chain.length && chain.length < MOST_ERRORS_READ; index++) {
      if (!isObject(chain[index])) continue;
      const { cause, response, errors } = chain[index] as Fields;
      if (cause !== undefined) chain.push(cause);
      if (response !== undefined) chain.push(response);
      if (Array.isArray(errors)) chain.push(...errors.slice(0, MOST_ERRORS_READ));
    }
  } catch {
    // A getter that throws hides what lies behind it, and nothing more.
  }
  return chain;
}

/** `callsBefore` is the number of calls begun before the attempt, and `known` are those that it is known to have made. */
export function nestingOf(failure: unknown, callsBefore: number, known: readonly NestedCall[] = []): Nesting {
  let ending: Ending | undefined;
  let effect: Effect = 'none';
  for (const call of known) effect = worseOf(effect, call.unsettledEffect());
  for (const link of chainOf(failure)) {
    for (const call of known) ending ??= call.endingWith(link);
    const trace = traceOf(link);
    if (trace?.ending && trace.ending.serial > callsBefore) ending ??= trace.ending;
    if (trace && trace.keyedSerial > callsBefore) effect = worseOf(effect, 'keyed');
    if (trace && trace.unprotectedSerial > callsBefore) effect = 'unprotected';
    if (!isObject(link) && registry().forgottenSerial > callsBefore) effect = 'unprotected';
  }
  // A call that was aborted says nothing of why the attempt failed.
  if (ending?.explanation.reason === 'aborted') ending = undefined;
  return { ending, isAlone: known.length === 1 && known[0]?.serial === ending?.serial, effect };
}

/** The verdict on a failure that a nested call has given up on. A supervisor retries it all the same. */
export function verdictAfter(
  { ending, isAlone, effect }: Nesting,
  own: Classification,
  isSupervisor: boolean,
): Classification {
  if (!ending) return effect === 'none' ? own : { ...own, mayHaveApplied: true };
  const { reason, attempts, safeToRepeat } = ending.explanation;
  // Unless the nested call was the attempt's first step, an earlier step may have had an effect.
  const mayHaveApplied = ending.explanation.mayHaveApplied || !isAlone;
  if (reason === 'permanent') return { ...own, kind: 'permanent', mayHaveApplied };
  if (isSupervisor) {
    // The nested call may have retried a status that looks permanent, such as a keyed 409.
    const isWrappedAsPermanent = own.kind === 'permanent' && !own.status;
    return { ...own, kind: isWrappedAsPermanent ? 'permanent' : 'transient', mayHaveApplied };
  }
  const leavesRetryToUs = reason === 'attempts' && attempts < 2 && safeToRepeat;
  return { ...own, kind: leavesRetryToUs || own.kind === 'permanent' ? own.kind : 'already-retried', mayHaveApplied };
}
