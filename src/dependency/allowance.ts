import type { Budget, Outcome } from '../control/budget.js';
import { WaitQueue } from './wait-queue.js';

/** Where a call stands with the budget. `promised` means that it was told to wait for a token. */
export type Token = 'none' | 'promised' | 'held';

/** A dependency's budget, with the calls that wait for its tokens. */
export class Allowance {
  budget: Budget;
  readonly queue = new WaitQueue();
  /** Calls that were told to wait for a token. They join the queue when their backoff is over. */
  waiting = 0;

  constructor(budget: Budget) {
    this.budget = budget;
  }

  /** Counts a call's change from one standing to another, and gives the new one. */
  move(from: Token, to: Token): Token {
    if (from === 'promised') this.waiting--;
    if (to === 'promised') this.waiting++;
    return to;
  }

  record(outcome: Outcome, isRetry: boolean, isLastAttempt: boolean): void {
    this.budget.record(outcome, isRetry, isLastAttempt && !this.waiting);
  }
}
