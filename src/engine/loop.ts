import { Call, type TicketDesk } from './call.js';
import { type Decision, decide } from './decide.js';
import { giveUp, refuse, succeed, succeedByReconciling } from './ending.js';
import { attemptWithHedges, mayBeCopied } from './hedge.js';
import type { Settings } from './options.js';
import { announceRetry, attemptOnce, factsOf, reconcile } from './steps.js';
import type { Transport } from './transport.js';
import { afterWaiting } from './waiting.js';

/** Runs one call. Without a dependency's desk it has no budget and no breaker. */
export const runCall = (settings: Settings, transport: Transport, desk?: TicketDesk): Promise<unknown> =>
  Promise.resolve(loop(new Call(settings, transport, desk)));

/** The one loop: admit, send, judge, decide, wait. It goes round by calling itself after each wait. */
function loop(call: Call): unknown {
  // Admit. The dependency gives a permit, refuses, or says to wait and ask again.
  const interruption = call.interruption();
  if (interruption) return refuse(call, interruption);
  const admission = call.ticket?.admit();
  if (admission?.type === 'refusal') return refuse(call, admission.reason);
  if (admission?.type === 'wait') return afterWaiting(call, admission.ms, loop);

  // Send and judge.
  const attempt = mayBeCopied(call) ? attemptWithHedges : attemptOnce;
  return attempt(call, admission, (outcome) => {
    if (outcome.type === 'success') return succeed(call, outcome);
    if (outcome.hookError) return giveUp(call, call.interruption() ?? 'permanent', outcome.hookError);

    // Decide. The budget is asked last, since asking reserves a token.
    const decision = decide(factsOf(call, outcome), call.settings);
    if (decision.type === 'stop') return giveUp(call, decision.reason, decision.hookError);
    if (decision.type === 'retry' && call.ticket?.reserveRetry() === false) return giveUp(call, 'budget');

    // Wait.
    announceRetry(call, outcome, decision);
    return afterWaiting(
      call,
      decision.delayMs,
      decision.type === 'retry' ? loop : () => reconcileFirst(call, decision),
    );
  });
}

/** Asks the server about an unknown outcome, and goes round only if nothing was applied. */
async function reconcileFirst(call: Call, { limit }: Decision & { type: 'reconcile' }): Promise<unknown> {
  const answer = await reconcile(call);
  if (answer?.applied === true) return succeedByReconciling(call, answer.value);
  if (answer?.applied !== false) return giveUp(call, call.interruption() ?? 'unsafe');
  call.recordNotApplied();
  return limit ? giveUp(call, limit) : loop(call);
}
