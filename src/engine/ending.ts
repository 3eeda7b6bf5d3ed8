import type { Explanation } from './explain.js';

/** Whether a call has ended in a way that the layers above must not repeat. `isCallers` leaves the retry to them. */
export function endsRetries({ reason, attempts }: Explanation, isCallers: boolean): boolean {
  if (reason === 'unsafe' || reason === 'already-retried') return true;
  const triedOnce = isCallers || (reason === 'attempts' && attempts === 1);
  return !triedOnce && reason !== 'permanent' && reason !== 'aborted';
}
