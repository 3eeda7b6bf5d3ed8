// Failures stay untouched, so what is known of each is kept beside it.
import type { Fields } from '../classify/verdict.js';
import { headerReader } from '../classify/wait-headers.js';
import { isObject } from '../control/check.js';
import { uuid } from '../control/system.js';
import type { Explanation } from './explanation.js';
import { type Effect, type Ending, registry, type Trace } from './registry.js';

/** Primitives, and tagged responses, whose traces are kept. */
const MOST_TRACES = 10_000;

/** The response header that holds a tag. */
export const TAG_HEADER = 'x-secondwind-explanation';

const NO_TRACE: Trace = { ending: undefined, explanation: undefined, keyedSerial: 0, unprotectedSerial: 0 };

export function traceOf(failure: unknown): Trace | undefined {
  const { traces, primitiveTraces, taggedTraces } = registry();
  if (!isObject(failure)) return primitiveTraces.get(failure);
  const trace = traces.get(failure);
  if (trace || !taggedTraces.size) return trace;
  try {
    return taggedTraces.get(headerReader((failure as Fields).headers ?? {})(TAG_HEADER));
  } catch {
    // A getter that throws hides what lies behind it, and nothing more.
  }
}

/** Says why the call that gave this error or failing value ended. `undefined` means that we don't know. */
export const explain = (failure: unknown): Explanation | undefined =>
  isObject(failure) ? traceOf(failure)?.explanation : undefined;

/** Adds to a bounded map, and gives the entry that had to make room. */
function keep<Key>(traces: Map<Key, Trace>, key: Key, trace: Trace): Trace | undefined {
  traces.delete(key);
  traces.set(key, trace);
  if (traces.size <= MOST_TRACES) return;
  const [oldestKey, oldest] = traces.entries().next().value as [Key, Trace];
  traces.delete(oldestKey);
  return oldest;
}

function setTrace(failure: unknown, trace: Trace): void {
  const shared = registry();
  if (isObject(failure)) shared.traces.set(failure, trace);
  else {
    const dropped = keep(shared.primitiveTraces, failure, trace);
    shared.forgottenSerial = Math.max(shared.forgottenSerial, dropped?.unprotectedSerial ?? 0);
  }
}

/** Notes that the call with this serial may have had an effect, for a call around it that meets the same failure. */
export function rememberEffect(failure: unknown, serial: number, effect: Effect): void {
  if (effect === 'none') return;
  const trace = traceOf(failure) ?? NO_TRACE;
  const field = effect === 'keyed' ? 'keyedSerial' : 'unprotectedSerial';
  setTrace(failure, { ...trace, [field]: Math.max(trace[field], serial) });
}

export function rememberEnding(failure: unknown, ending: Ending): void {
  // Unrelated calls fail with equal primitives, so only an effect is worth that risk of a mix-up.
  if (isObject(failure)) {
    const { explanation: earlier, keyedSerial, unprotectedSerial } = registry().traces.get(failure) ?? NO_TRACE;
    setTrace(failure, { ending, explanation: combined(earlier, ending.explanation), keyedSerial, unprotectedSerial });
  }
  if (ending.explanation.mayHaveApplied) rememberEffect(failure, ending.serial, ending.effect);
}

function combined(earlier: Explanation | undefined, latest: Explanation): Explanation {
  if (!earlier) return latest;
  // A call nested in a timed-out attempt is aborted with the outer call's error, and must not speak for it.
  const isEcho = earlier.reason !== 'aborted' && latest.reason === 'aborted';
  return {
    ...(isEcho ? earlier : latest),
    mayHaveApplied: earlier.mayHaveApplied || latest.mayHaveApplied,
    safeToRepeat: earlier.safeToRepeat && latest.safeToRepeat,
  };
}

/** Makes `explain` say of `other` what it says of `failure`, for a client that hands its caller another object. */
export function shareExplanation(failure: unknown, other: object): void {
  const trace = traceOf(failure);
  if (trace) registry().traces.set(other, trace);
}

/**
 * For a client that builds its caller's response out of our sight. Gives a header by which `explain` knows that
 * response for this failure, until 10,000 more have been tagged.
 */
export function explanationHeader(failure: unknown): Record<string, string> {
  const trace = traceOf(failure);
  if (!trace) return {};
  const tag = uuid();
  keep(registry().taggedTraces, tag, trace);
  return { [TAG_HEADER]: tag };
}
