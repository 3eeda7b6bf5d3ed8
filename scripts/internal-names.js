/** The files that touch the engine's own objects. No other file's properties are renamed. */
export const ENGINE_FILES = /src.(control|engine|http|fleet|adapters.(undici|axios|grpc|bullmq))./;

/**
 * Properties of the engine's own objects, which the build shortens since users' minifiers cannot.
 * A name belongs here only if no public type, platform API or driver that those files touch uses it.
 */
export const INTERNAL_NAMES = `
  aborting admitted asGiven circuitsFor createGuard isRetry stamp onStateChange giveUp wakeNext dueInMs sleepFor timeLeft admit admitsAtOnce askBudget backoffMs begin blocks callsBefore circuit controller deadlineAt call describe endpoint finish report result operation epoch errorOptions guard
  effect innerEffect draft home transmit setBody prepare restsUntil hasFailed grant interruption invoke isIdempotent isKeyed isTimed isRead isSingleUse keyHeader last launch
  mayRefuse nextTimeoutMs onAbort ordinal ownKey ownVerdict phase probe probeAt refusal serial settings signals
  startedAt threw useController verdict verdictOn waitedMs wake
  admitsHedge aim awaitTurn canFailOver choose estimateMs hedger hedging isWrite listError occupy onAccepted onRefused
  onSend pauseUntil readyAt refresh replica replicas replicaSet tried isHedge wasThrottled queues explanation startsAtOnce vacate
`
  .trim()
  .split(/\s+/);
