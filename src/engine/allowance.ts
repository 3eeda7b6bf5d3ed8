import type { Budget, Outcome } from '../control/budget.js';
import type { Attempt } from './attempt.js';
import type { Call } from './call.js';
import type { Reason } from './explain.js';
import { type Ask, WaitQueue } from './wait-queue.js';

/** A dependency's budget, with the calls that hold its tokens or wait for one. Each grant is reported back once. */
export class Allowance {
  budget: Budget;
  readonly queue = new WaitQueue();
  /** Calls that were told to wait for a token. They join the queue when their backoff is over. */
  waiting = 0;

  constructor(budget: Budget) {
    this.budget = budget;
  }

  ask(call: Call, isNext: boolean): true | 'budget' | number {
    const answer = this.budget.acquire(call.waitedMs ?? 0, isNext);
    this.#setGrant(call, answer);
    return answer === false ? 'budget' : answer;
  }

  /** Waits until the call holds a token, unless `isBlocked` first. */
  awaitToken(call: Call, isBlocked: () => boolean): Promise<Reason | undefined> | Reason | undefined {
    const waitedBefore = call.waitedMs ?? 0;
    const ask: Ask = (isNext, waitedMs) => {
      call.waitedMs = waitedBefore + waitedMs;
      return isBlocked() ? 'circuit-open' : call.grant === true || this.ask(call, isNext);
    };
    const answer = this.queue.size ? Infinity : ask(true, 0);
    if (typeof answer === 'number') return this.queue.wait(call, ask);
    return answer === true ? undefined : answer;
  }

  report({ call, isRetry = false }: Attempt, outcome: Outcome): void {
    if (isRetry) call.grant = false;
    this.budget.record(outcome, isRetry, call.attempts >= call.settings.maxAttempts && !this.waiting);
  }

  /** Takes back what a call that has ended did not use. */
  finish(call: Call): void {
    if (call.grant === true) this.budget.record('ignored', true, false);
    this.#setGrant(call, false);
  }

  #setGrant(call: Call, grant: boolean | number): void {
    if (typeof call.grant === 'number') this.waiting--;
    if (typeof grant === 'number') this.waiting++;
    call.grant = grant;
  }
}
