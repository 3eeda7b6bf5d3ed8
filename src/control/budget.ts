import { aCount, anAmount, type Rules, withOptions } from './check.js';
import type { Environment } from './system.js';
import { SUCCESSES_OF_CALM, type TrackRecord } from './track-record.js';

/** What an attempt says about its dependency. A permanent failure is a `success`: the server is alive. */
export type Outcome = 'success' | 'failure' | 'throttled' | 'ignored';

/** Decides how many retries a dependency gets. */
export interface Budget {
  /** A call is starting. */
  onCall(): void;
  /**
   * Asks for one retry: `true` grants it, `false` ends the call, and a number means "ask again within so many ms".
   * A call asks as soon as it fails. Given a number, it backs off, then asks from a queue, where `isNext` marks the head.
   */
  acquire(waitedMs: number, isNext: boolean): boolean | number;
  /**
   * An attempt ended. Each granted retry is reported once, as `ignored` if it was aborted or never sent.
   * `isExhausted` says that its call has no attempts left and that no other is queued.
   */
  record(outcome: Outcome, isRetry: boolean, isExhausted: boolean): void;
  /** A call has timed out on every attempt, while no other succeeded. */
  onSilence?(): void;
  /** The retries on hand, shown by `stats()`. */
  readonly tokens?: number;
}

/** Makes a budget for each policy or origin, and again on `reset()`. */
export type BudgetFactory = (environment: Environment) => Budget;

/** The same, for a budget that reads its dependency's track record. */
export type DependencyBudgetFactory = (environment: Environment, record: TrackRecord) => Budget;

/** Options of the default budget, in which successes pay for retries. */
export interface BudgetOptions {
  /** Tokens in a full bucket. A retry takes one, and returns it if it succeeds. Default 10. */
  burst?: number;
  /** Tokens earned by a first attempt that succeeds. Default 0.1. */
  ratio?: number;
  /** How long a call may wait for tokens; ten times that while retries are succeeding. Default 6000. */
  maxWaitMs?: number;
}

export const BUDGET_DEFAULTS = { burst: 10, ratio: 0.1, maxWaitMs: 6000 };

const RULES: Rules<BudgetOptions> = { burst: aCount, ratio: anAmount, maxWaitMs: anAmount };

/** The queue drains at this share of the call rate, so that a recovering server sees no spike. */
const DRAIN_SHARE = 0.4;
/** Lets a fast queue catch up on the time that coarse timers lose. */
const TIMER_SLACK_MS = 2;
/** With the bucket empty, one retry goes free after one to two times this long. */
const FREE_RETRY_MS = 500;
const FUTILE_FREE_RETRY_MS = 15_000;
/** A retry may hang, or vanish with its Workers request. After this long it no longer holds back the free one. */
const LOST_RETRY_MS = 60_000;
/** Ten times 0.1 is just under 1 in floating point. */
const ONE_TOKEN = 0.999999;
/** So many good retries in a row show that retrying works, and so many bad ones that it does not. */
const GOOD_STREAK = 3;
const BAD_STREAK = 4;
/** While the dependency is partly down, a queue that has stood this long will not get shorter. */
const STANDING_MS = 1500;

/** The default budget, in which successes pay for retries. */
export class TokenBudget implements Budget {
  readonly #environment: Environment;
  readonly #record: TrackRecord;
  readonly #given: BudgetOptions;
  readonly #burst: number;
  #tokens: number;
  #inFlight = 0;
  #lastGrantAt = -Infinity;
  /** From 1 to 2. It spreads the free retries of many clients. */
  #spread = 1;
  #drainAt = 0;
  #goodRetries = 0;
  #badRetries = 0;
  /** Retrying has proved useless, so no call waits for a token. */
  #isFutile = false;

  constructor(given: BudgetOptions, environment: Environment, record: TrackRecord) {
    this.#environment = environment;
    this.#record = record;
    this.#given = given;
    this.#burst = given.burst ?? BUDGET_DEFAULTS.burst;
    this.#tokens = this.#burst;
  }

  get tokens(): number {
    return this.#tokens;
  }

  onCall(): void {}

  /** A fleet supplies the tokens itself, and says with `tokenInMs` when the next is due. */
  acquire(waitedMs: number, isNext: boolean, tokenInMs?: number): boolean | number {
    const now = this.#environment.clock.now();
    const { maxWaitMs = BUDGET_DEFAULTS.maxWaitMs } = this.#given;
    const ownTokenAt = this.#tokens > ONE_TOKEN ? now : this.#freeRetryAt(now);
    const tokenAt = tokenInMs === undefined ? ownTokenAt : now + tokenInMs;
    const readyAt = maxWaitMs && !this.#isFutile ? this.#turnAt(tokenAt, waitedMs, isNext) : tokenAt;
    if (readyAt <= now) {
      this.#grant(now, waitedMs > 0);
      return true;
    }
    const patienceMs = maxWaitMs * (this.#goodRetries ? 10 : 1) - waitedMs;
    const isStanding = waitedMs > STANDING_MS && this.#record.isPartlyDown && this.#goodRetries <= GOOD_STREAK;
    if (patienceMs <= 0 || (isStanding && this.#given.maxWaitMs === undefined)) this.#isFutile = true;
    return !this.#isFutile && Math.min(patienceMs, readyAt - now);
  }

  record(outcome: Outcome, isRetry: boolean, isExhausted: boolean): void {
    if (isRetry && this.#inFlight) this.#inFlight--;
    if (outcome === 'success') this.#earn(isRetry ? this.#afterGoodRetry() : this.#successEarns());
    else if (outcome === 'ignored') this.#earn(isRetry ? 1 : 0);
    else if (isRetry) this.#afterBadRetry(isExhausted);
  }

  onSilence(): void {
    if (this.#given.burst !== undefined || this.#given.maxWaitMs !== undefined) return;
    this.#tokens = 0;
    this.#isFutile = true;
    this.#lastGrantAt = this.#environment.clock.now();
    this.#spread = 2;
  }

  /** While calls may queue, only the head of the queue gets a token, and one that has waited keeps to the drain's pace. */
  #turnAt(tokenAt: number, waitedMs: number, isNext: boolean): number {
    if (!isNext) return Infinity;
    return Math.max(tokenAt, waitedMs ? this.#drainAt : 0);
  }

  #freeRetryAt(now: number): number {
    if (now > this.#lastGrantAt + LOST_RETRY_MS) this.#inFlight = 0;
    const isSlow = this.#isFutile && this.#given.maxWaitMs !== 0;
    return this.#inFlight
      ? Infinity
      : this.#lastGrantAt + this.#spread * (isSlow ? FUTILE_FREE_RETRY_MS : FREE_RETRY_MS);
  }

  #grant(now: number, hasQueued: boolean): void {
    if (this.#tokens > ONE_TOKEN) this.#tokens = Math.max(0, this.#tokens - 1);
    this.#inFlight++;
    this.#lastGrantAt = now;
    this.#spread = 1 + this.#environment.random();
    if (hasQueued) this.#drainAt = Math.max(this.#drainAt, now - TIMER_SLACK_MS) + this.#record.gapMs / DRAIN_SHARE;
  }

  #successEarns(): number {
    const { ratio } = BUDGET_DEFAULTS;
    if (this.#isFutile && this.#record.successesInARow >= SUCCESSES_OF_CALM) {
      this.#isFutile = false;
      this.#badRetries = 0;
    }
    return this.#given.ratio ?? (this.#isFutile && this.#badRetries >= BAD_STREAK ? ratio / 10 : ratio);
  }

  #afterGoodRetry(): number {
    this.#badRetries = 0;
    // Each good retry then lets two more go, so that a backlog drains ever faster. Not so while part of the
    // dependency is down, when the extra load would fall on the part that is left.
    return ++this.#goodRetries > GOOD_STREAK && !this.#record.isPartlyDown ? 2 : 1;
  }

  #afterBadRetry(isExhausted: boolean): void {
    this.#goodRetries = 0;
    this.#badRetries++;
    if (isExhausted && this.#tokens < ONE_TOKEN) this.#isFutile = true;
  }

  #earn(tokens: number): void {
    this.#tokens = Math.min(this.#burst, this.#tokens + tokens);
    if (tokens && this.#tokens === this.#burst) this.#isFutile = false;
  }
}

export function tokenBudget(options?: BudgetOptions): DependencyBudgetFactory {
  const given = withOptions<BudgetOptions>({}, options, RULES, 'budget.');
  return (environment, record) => new TokenBudget(given, environment, record);
}
