import { Attempt } from './attempt.js';
import type { Call } from './call.js';
import { decide } from './decide.js';
import { DeadlineError } from './errors.js';
import { emit } from './events.js';
import { type Reason, remember } from './explain.js';
import { judge } from './judge.js';
import { release } from './release.js';
import { followWeakly, unwatch, watch } from './signals.js';

/** The one loop: admit, attempt, judge, decide, and again. A success passes through a single `await`. */
export async function runCall(call: Call): Promise<unknown> {
  const { guard, settings } = call;
  let now = call.startedAt;
  let attempt: Attempt;
  let reason: Reason | undefined;
  for (const signal of call.signals) watch(signal, call);
  try {
    for (; ; now = settings.clock.now()) {
      attempt = new Attempt(call);
      const admission = !call.interruption(now) && guard?.admit(attempt);
      if (admission) {
        reason = await admission;
        now = settings.clock.now();
      }
      reason ??= call.interruption(now);
      if (reason) break;

      try {
        attempt.value = await attempt.launch(now);
      } catch (error) {
        attempt.threw = true;
        attempt.error = error;
      }
      call.last = attempt;
      if (settings.isFailure || attempt.hasFailed()) await judge(attempt);
      else guard?.report(attempt);
      if (attempt.verdict) reason = await decide(attempt);
      if (reason || !attempt.verdict) break;
    }
  } catch (error) {
    return end(call, call.interruption() ?? 'permanent', { error });
  }
  if (reason === 'aborted') return end(call, reason, call.abort);
  if (call.last) return end(call, reason);
  return end(call, reason, { error: guard?.refusal(call, reason) ?? new DeadlineError(call.errorOptions()) });
}

/** Returns or throws the last attempt's result, or throws `instead`. Without a reason, the call has succeeded. */
function end(call: Call, reason: Reason | undefined, instead?: { error: unknown }): unknown {
  const { settings, attempts, mayHaveApplied, history = [] } = call;
  const last = call.last as Attempt;
  const result = instead ? instead.error : last.result;
  const throws = instead || last.threw;
  if (instead && result !== last?.result) release(last?.result);
  for (const signal of call.signals) {
    if (!throws && last.controller) followWeakly(signal, last.controller, result);
    unwatch(signal, call);
  }
  const retryAfterMs = call.guard?.finish(call, reason) ?? last?.verdict?.retryAfterMs;
  const explanation = reason && { reason, attempts, mayHaveApplied, retryAfterMs, history };
  if (explanation) remember(result, explanation, call.serial);
  if (settings.onEvent) {
    const durationMs = settings.clock.now() - call.startedAt;
    emit(
      settings,
      explanation ? { type: 'give-up', ...explanation, durationMs } : { type: 'success', attempts, durationMs },
    );
  }
  if (throws) throw result;
  return result;
}
