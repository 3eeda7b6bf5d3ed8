/**
 * Properties of the engine's own objects, which the build shortens since users' minifiers cannot.
 * A name belongs here only if no public type, platform API or driver that the source touches uses it.
 */
export const INTERNAL_NAMES = `
  admit askBudget backoffMs begin blocks callsBefore circuit controller deadlineAt endpoint epoch errorOptions guard
  hasFailed grant interruption invoke isIdempotent isKeyed isRead isSingleUse keyHeader last lastCallAt launch
  mayRefuse meanGapMs nextTimeoutMs onAbort ordinal ownVerdict phase probe probeAt refusal serial settings signals
  startedAt step threw useController verdict waitedMs wake
`
  .trim()
  .split(/\s+/);
