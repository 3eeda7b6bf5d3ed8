import { Attempt } from './attempt.js';
import type { Call } from './call.js';
import { decide } from './decide.js';
import { DeadlineError } from './errors.js';
import { emit } from './events.js';
import { type Reason, remember } from './explain.js';
import { judge } from './judge.js';
import { release } from './release.js';
import { followWeakly, unwatch, watch } from './signals.js';

/** Runs a call. One that succeeds at once never enters the loop, whose async frame would double its cost. */
export function runCall(call: Call): Promise<unknown> {
  const attempt = new Attempt(call);
  for (const signal of call.signals) watch(signal, call);
  const mayGo = !call.interruption(call.startedAt) && call.guard?.startsAtOnce(attempt) !== false;
  return mayGo ? attempt.launch(call.startedAt, afterFirst) : loop(attempt);
}

function afterFirst(attempt: Attempt): unknown {
  const { call } = attempt;
  if (call.settings.isFailure || attempt.hasFailed()) return loop(attempt);
  call.last = attempt;
  call.guard?.report(attempt);
  return end(call);
}

/** The one loop: admit, attempt, judge, decide, and again. */
async function loop(first: Attempt): Promise<unknown> {
  const { call } = first;
  const { guard } = call;
  let reason: Reason | undefined;
  try {
    for (let attempt = first; ; attempt = new Attempt(call)) {
      if (!attempt.ordinal) {
        reason = call.interruption() ?? (await guard?.admit(attempt)) ?? call.interruption();
        if (reason) break;
        attempt = (await (guard?.hedger?.(attempt) ??
          attempt.launch(call.settings.clock.now(), () => attempt))) as Attempt;
      }
      if (attempt !== call.last) await judge(attempt);
      reason = attempt.verdict && (await decide(attempt));
      if (reason || !attempt.verdict) break;
    }
  } catch (error) {
    return end(call, call.interruption() ?? 'permanent', { error });
  }
  if (call.aborting && reason && reason !== 'permanent') return end(call, reason, call.aborting);
  if (call.last) return end(call, reason);
  return end(call, reason, { error: guard?.refusal(call, reason) ?? new DeadlineError(call.errorOptions()) });
}

/** Returns or throws the last attempt's result, or throws `instead`. Without a reason, the call has succeeded. */
function end(call: Call, reason?: Reason, instead?: { error: unknown }): unknown {
  const { settings, attempts, mayHaveApplied, history = [] } = call;
  const last = call.last as Attempt;
  const result = instead ? instead.error : last.result;
  const throws = instead || last.threw;
  if (instead && result !== last?.result) release(last?.result);
  for (const signal of call.signals) {
    if (!throws && last.controller) followWeakly(signal, last.controller, result);
    unwatch(signal, call);
  }
  const explanation = reason && {
    reason,
    attempts,
    mayHaveApplied,
    retryAfterMs: last?.verdict?.retryAfterMs,
    history,
  };
  call.guard?.finish(call, explanation);
  if (explanation) remember(result, explanation, call.serial, call.effect());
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
