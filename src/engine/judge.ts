import { ABORTED, type Classification } from '../classify/verdict.js';
import { anAmount, check, isObject } from '../control/check.js';
import { type Attempt, consult } from './attempt.js';
import { emit } from './events.js';
import { innerEnding } from './explain.js';

const HISTORY_LENGTH = 10;

/** The classifier's verdict, unless a call nested in this attempt has already decided. */
function builtInVerdict({ call, result, threw, callsBefore }: Attempt, isMarked: unknown): Classification {
  if (call.aborting && threw) return ABORTED;
  let verdict = call.verdictOn(result);
  if (isMarked) verdict = { ...verdict, kind: 'transient' };
  const inner = innerEnding(result, callsBefore);
  if (!inner) return verdict;
  const [{ reason, attempts, mayHaveApplied }, serial, effect] = inner;
  if (reason === 'aborted') return verdict;
  call.innerEffect ||= effect;
  // An inner call that was set to try once leaves the retry to us.
  const isOurs = reason === 'attempts' && attempts < 2 && !(effect === true && mayHaveApplied);
  const kind =
    isOurs || verdict.kind === 'permanent' ? verdict.kind : reason === 'permanent' ? reason : 'already-retried';
  // If another call began first, the attempt may have done more than this one call.
  return { ...verdict, kind, mayHaveApplied: mayHaveApplied || serial > callsBefore + 1 };
}

/** Gives a finished attempt its verdict, unless it turns out a success, and reports it to the shared state. */
export async function judge(attempt: Attempt): Promise<void> {
  const { call } = attempt;
  const { settings } = call;
  const { isFailure, shouldRetry } = settings;
  call.last = attempt;
  // It stands if `isFailure` throws.
  let verdict: Classification | undefined = attempt.verdict ?? ABORTED;
  try {
    const isMarked = isFailure && !attempt.threw && (await consult(call, () => isFailure(attempt.result)));
    verdict = attempt.verdict ?? (isMarked || attempt.hasFailed() ? builtInVerdict(attempt, isMarked) : undefined);
    attempt.ownVerdict = verdict;
    if (!verdict || !shouldRetry || verdict.kind === 'aborted' || call.aborting) return;
    const advice = await consult(call, () => shouldRetry(attempt.describe()));
    if (isObject(advice)) {
      check('afterMs', advice.afterMs, anAmount);
      verdict = { ...verdict, retryAfterMs: Math.max(advice.afterMs, verdict.retryAfterMs ?? 0) };
    }
    if (advice === false || (advice && verdict.kind !== 'already-retried')) {
      verdict = { ...verdict, kind: advice ? 'transient' : 'permanent' };
    }
  } finally {
    attempt.verdict = verdict;
    if (verdict) {
      const record = { attempt: attempt.ordinal, error: attempt.describe().error, ...verdict };
      call.history = call.history?.slice(1 - HISTORY_LENGTH).concat(record) ?? [record];
      call.mayHaveApplied ||= verdict.mayHaveApplied;
      if (settings.onEvent) emit(settings, { type: 'failure', ...record });
    }
    call.guard?.report(attempt);
  }
}
