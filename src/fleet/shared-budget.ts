import type { Budget, Outcome } from '../control/budget.js';
import { systemClock } from '../control/system.js';
import type { Group } from './group.js';

/** Other members' earnings arrive in batches, so asking more often than this gains nothing. */
const LONGEST_POLL_MS = 100;

/** The fleet's budget. Each retry asks Redis for its token. While Redis is out of reach, the local budget decides. */
export class SharedBudget implements Budget {
  readonly #group: Group;
  readonly #local: Budget;
  readonly #onAnswer: () => void;
  #isAsking = false;
  #hasToken = false;
  /** Redis has said no, and need not be asked again before this. */
  #emptyUntil = -Infinity;
  #lastRetrySucceeded = false;

  constructor(group: Group, local: Budget, onAnswer: () => void) {
    this.#group = group;
    this.#local = local;
    this.#onAnswer = onAnswer;
  }

  get tokens(): number | undefined {
    const { outage, answer } = this.#group;
    return outage || !answer ? this.#local.tokens : answer.tokens;
  }

  onCall(): void {
    if (this.#group.outage) this.#local.onCall();
  }

  acquire(waitedMs: number, isNext: boolean): boolean | number {
    const group = this.#group;
    if (group.outage) return this.#local.acquire(waitedMs, isNext);
    if (this.#hasToken && isNext) {
      this.#hasToken = false;
      return true;
    }
    const emptyForMs = this.#emptyUntil - systemClock.now();
    const patienceMs = group.limits.maxWaitMs * (this.#lastRetrySucceeded ? 10 : 1) - waitedMs;
    if (emptyForMs > 0) {
      if (patienceMs <= 0) group.batch.waiterExpired = true;
      return patienceMs > 0 && !group.answer?.isWaitingUseless && Math.min(patienceMs, isNext ? emptyForMs : Infinity);
    }
    if (isNext && !this.#isAsking) this.#ask();
    return isNext ? LONGEST_POLL_MS : Math.max(patienceMs, LONGEST_POLL_MS);
  }

  record(outcome: Outcome, isRetry: boolean, isExhausted: boolean): void {
    const group = this.#group;
    if (isRetry && outcome !== 'ignored') this.#lastRetrySucceeded = outcome === 'success';
    // A retry may have been granted locally, before Redis came back.
    if (group.outage || isRetry) this.#local.record(outcome, isRetry, isExhausted);
    if (outcome === 'success' || (isRetry && outcome === 'ignored'))
      group.batch.earned += isRetry ? 1 : group.limits.ratio;
  }

  async #ask(): Promise<void> {
    this.#isAsking = true;
    // A queue that has formed is drained at the fleet's pace.
    const isQueued = systemClock.now() < this.#emptyUntil + 1000;
    const answer = await this.#group.ask(isQueued ? 'paced-token' : 'token');
    this.#isAsking = false;
    this.#hasToken = !!answer?.isGranted;
    if (answer && !answer.isGranted)
      this.#emptyUntil = systemClock.now() + Math.max(1, Math.min(answer.tokenInMs, LONGEST_POLL_MS));
    this.#onAnswer();
  }
}
