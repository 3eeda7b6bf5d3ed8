import type { Outcome } from '../control/budget.js';
import type { Attempt } from './attempt.js';

/** What a judged attempt says about its dependency. */
export function outcomeOf({ verdict, ownVerdict }: Attempt): Outcome {
  if (!verdict) return 'success';
  // Declining to retry a recognised outage does not make the dependency healthy.
  const { kind, throttled } = ownVerdict?.kind === 'transient' ? ownVerdict : verdict;
  return kind === 'aborted' ? 'ignored' : throttled ? 'throttled' : kind === 'permanent' ? 'success' : 'failure';
}

/** The attempt's endpoint, unless no connection could be made, which is the whole origin's fault. */
export const blamedPath = ({ threw, verdict, call }: Attempt): string | undefined =>
  threw && !verdict?.mayHaveApplied ? undefined : call.endpoint;
