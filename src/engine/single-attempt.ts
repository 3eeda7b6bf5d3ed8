import { discard } from './attempt.js';
import { Call, type Past } from './call.js';
import { decide } from './decide.js';
import { giveUp, refuse, succeed } from './ending.js';
import type { Settings } from './options.js';
import type { Failure } from './outcome.js';
import { announceRetry, attemptOnce, factsOf } from './steps.js';
import type { Transport } from './transport.js';

/** What one attempt came to, for a caller that does its own waiting. */
export type AttemptReport =
  | { readonly type: 'success'; readonly value: unknown }
  /** `error` is what was thrown, or an error whose cause is the failing value. `retryInMs` is set if a retry should follow. */
  | { readonly type: 'failure'; readonly error: unknown; readonly retryInMs: number | undefined };

/** Makes one attempt and decides what should follow, for a job queue that schedules the retry by itself. */
export async function runOneAttempt(settings: Settings, transport: Transport, past: Past): Promise<AttemptReport> {
  const call = new Call(settings, transport, undefined, past);
  try {
    const interruption = call.interruption();
    if (interruption) await refuse(call, interruption);
    const outcome = await attemptOnce(call, undefined, (own) => own);
    if (outcome.type === 'success') return { type: 'success', value: succeed(call, outcome) };
    if (outcome.hookError) await giveUp(call, call.interruption() ?? 'permanent', outcome.hookError);

    const decision = decide(factsOf(call, outcome), settings);
    if (decision.type === 'stop') await giveUp(call, decision.reason, decision.hookError);
    else announceRetry(call, outcome, decision);
    call.cancellation.close();
    discard(call, outcome.attempt, outcome.result);
    return {
      type: 'failure',
      error: errorOf(outcome),
      retryInMs: decision.type === 'stop' ? undefined : decision.delayMs,
    };
  } catch (error) {
    return { type: 'failure', error, retryInMs: undefined };
  }
}

function errorOf({ wasThrown, result, verdict }: Failure): unknown {
  if (wasThrown) return result;
  return new Error(verdict.status ? `HTTP ${verdict.status}` : 'the result is a failure', { cause: result });
}
