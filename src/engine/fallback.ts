import type { Fields } from '../classify/verdict.js';
import { discard, RunningAttempt } from './attempt.js';
import type { Call } from './call.js';
import type { Explanation } from './explanation.js';
import type { Ending } from './registry.js';

/** Whether the call has a fallback, and has found its dependency unavailable. */
export function mayFallBack({ settings, cancellation }: Call, { explanation, effect }: Ending): boolean {
  const { reason, mayHaveApplied } = explanation;
  if (!settings.fallback || cancellation.abortion || reason === 'permanent' || reason === 'unsafe') return false;
  // A fallback is often another way to do the same thing, and no key protects that.
  return !mayHaveApplied || effect === 'none';
}

/** Runs the fallback. The deadline may be why it runs, so only an abort cuts it short. */
export async function fallBack(call: Call, failure: unknown, explanation: Explanation): Promise<unknown> {
  const { cancellation, settings, last } = call;
  cancellation.liftDeadline();
  let value: unknown;
  try {
    value = await new RunningAttempt(call, call.attempts).consult(
      () => settings.fallback?.(failure, explanation),
      false,
    );
    return value;
  } catch (error) {
    value = error;
    throw error;
  } finally {
    cancellation.close();
    // The answer may be the failure itself, or a new response around its body.
    const body = (failure as Fields | undefined)?.body;
    const isKept = value === failure || (body && body === (value as Fields | undefined)?.body);
    if (!isKept) discard(call, last?.attempt, failure);
  }
}
