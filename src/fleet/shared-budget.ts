import type { Budget, BudgetOptions, Outcome, TokenBudget } from '../control/budget.js';
import { systemClock } from '../control/system.js';
import type { Evidence } from './evidence.js';
import { CALL_PATIENCE_MS, type Group } from './group.js';
import { tokensLeft } from './weigh.js';

/** How often a call that waits for a token looks at the evidence, which the group refreshes in the background. */
const POLL_MS = 100;
/** Evidence that the bucket is empty holds for this long, or a moment's stall would let every member retry at once. */
const FRESH_MS = 1000;

/**
 * Takes each retry's token from the fleet. The local budget still decides how long a call waits for one and how fast a
 * backlog drains, and while Redis is out of reach it supplies the tokens too.
 */
export class SharedBudget implements Budget {
  readonly #group: Group;
  readonly #local: TokenBudget;
  readonly #options: BudgetOptions;
  readonly #onAnswer: () => void;
  #token: 'none' | 'asked' | 'held' = 'none';
  #lastEmptyAt = -Infinity;

  constructor(group: Group, local: TokenBudget, options: BudgetOptions, onAnswer: () => void) {
    this.#group = group;
    this.#local = local;
    this.#options = options;
    this.#onAnswer = onAnswer;
  }

  get tokens(): number {
    const { offline, evidence } = this.#group;
    return offline || !evidence ? this.#local.tokens : Math.max(0, this.#tokensIn(evidence));
  }

  onCall(): void {
    this.#local.onCall();
  }

  acquire(waitedMs: number, isNext: boolean): boolean | number {
    const group = this.#group;
    const now = systemClock.now();
    if (this.#token === 'none' && now - group.answeredAt < FRESH_MS && !this.#seesToken()) {
      this.#lastEmptyAt = now;
      group.wake();
      return this.#local.acquire(waitedMs, isNext, POLL_MS);
    }
    if (group.offline) return this.#local.acquire(waitedMs, isNext);
    if (!isNext) return FRESH_MS;
    if (this.#token === 'none') this.#ask();
    if (this.#token === 'asked') return CALL_PATIENCE_MS;
    // A call that has waited only for Redis's answer is no backlog, and need not be paced.
    const answer = this.#local.acquire(now - this.#lastEmptyAt < FRESH_MS ? waitedMs : 0, true, 0);
    if (answer === true) this.#token = 'none';
    return answer;
  }

  record(outcome: Outcome, isRetry: boolean, isExhausted: boolean): void {
    this.#local.record(outcome, isRetry, isExhausted);
    if (isRetry && (outcome === 'success' || outcome === 'ignored')) this.#group.batch.retries--;
  }

  onSilence(): void {
    this.#local.onSilence();
  }

  async #ask(): Promise<void> {
    this.#token = 'asked';
    const isLeft = this.#seesToken() || ((await this.#group.ask()) && this.#seesToken());
    this.#token = isLeft && (await this.#claim()) ? 'held' : 'none';
    this.#onAnswer();
  }

  /** Counts the retry first and looks afterwards, so that two members never take the same token. */
  async #claim(): Promise<boolean> {
    const group = this.#group;
    group.batch.retries++;
    const answer = await group.ask();
    if (!answer) return false;
    if (this.#tokensIn(answer.evidence) >= 0) return true;
    group.batch.retries--;
    group.sync();
    return false;
  }

  #seesToken(): boolean {
    const { evidence } = this.#group;
    return !!evidence && this.#tokensIn(evidence) >= 1;
  }

  #tokensIn(evidence: Evidence): number {
    return tokensLeft(evidence, this.#options, this.#group.id);
  }
}
