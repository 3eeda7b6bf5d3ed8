import { aCount, anAmount, type Rules, withOptions } from './check.js';
import type { Environment } from './system.js';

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
  /** The retries on hand, shown by `stats()`. */
  readonly tokens?: number;
}

/** Makes a budget for each policy or origin, and again on `reset()`. */
export type BudgetFactory = (environment: Environment) => Budget;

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
const GAPS_AVERAGED = 30;
const LONGEST_GAP_MS = 1000;
/** When calls come this close together, the cost of reading the clock is shared among several. */
const BUSY_GAP_MS = 0.05;
const BUSY_CALLS_PER_READING = 16;
/** Lets a fast queue catch up on the time that coarse timers lose. */
const TIMER_SLACK_MS = 2;
const FREE_RETRY_MS = 500;
/** A retry may hang, or vanish with its Workers request. After this long it no longer holds back the free one. */
const LOST_RETRY_MS = 60_000;
/** Ten times 0.1 is just under 1 in floating point. */
const ONE_TOKEN = 0.999999;

export function tokenBudget(options?: BudgetOptions): BudgetFactory {
  const { burst, ratio, maxWaitMs } = withOptions(BUDGET_DEFAULTS, options, RULES, 'budget.');
  return ({ clock, random }) => {
    let inFlight = 0;
    let freeAt = 0;
    let drainAt = 0;
    let gapsSeen = 0;
    let lastRetrySucceeded = false;
    let isWaitingUseless = false;
    let lastCallAt = 0;
    let meanGapMs = 0;
    let callsPerReading = 1;
    let unread = 0;
    const budget = {
      tokens: burst,

      onCall() {
        if (++unread < callsPerReading) return;
        const now = clock.now();
        const gapMs = Math.min(now - lastCallAt, LONGEST_GAP_MS) / unread;
        if (gapsSeen) meanGapMs += (gapMs - meanGapMs) * Math.min(1, unread / gapsSeen);
        gapsSeen = Math.min(gapsSeen + unread, GAPS_AVERAGED);
        callsPerReading = gapMs < BUSY_GAP_MS ? BUSY_CALLS_PER_READING : 1;
        lastCallAt = now;
        unread = 0;
      },

      acquire(waitedMs: number, isNext: boolean) {
        const now = clock.now();
        if (now > freeAt + LOST_RETRY_MS) inFlight = 0;
        const hasToken = budget.tokens > ONE_TOKEN;
        const tokenAt = hasToken ? now : inFlight ? Infinity : freeAt;
        const mayWait = !isWaitingUseless && maxWaitMs;
        const readyAt = !mayWait ? tokenAt : isNext ? Math.max(tokenAt, waitedMs && drainAt) : Infinity;
        if (readyAt <= now) {
          if (hasToken) budget.tokens = Math.max(0, budget.tokens - 1);
          inFlight++;
          freeAt = now + FREE_RETRY_MS * (1 + random());
          if (waitedMs) drainAt = Math.max(drainAt, now - TIMER_SLACK_MS) + meanGapMs / DRAIN_SHARE;
          return true;
        }
        const patienceMs = maxWaitMs * (lastRetrySucceeded ? 10 : 1) - waitedMs;
        isWaitingUseless ||= patienceMs <= 0;
        return !isWaitingUseless && Math.min(patienceMs, readyAt - now);
      },

      record(outcome: Outcome, isRetry: boolean, isExhausted: boolean) {
        const succeeded = outcome === 'success';
        if (isRetry && inFlight) inFlight--;
        if (isRetry && outcome !== 'ignored') lastRetrySucceeded = succeeded;
        if (succeeded || (isRetry && outcome === 'ignored')) {
          budget.tokens = Math.min(burst, budget.tokens + (isRetry ? 1 : ratio));
          if (budget.tokens === burst) isWaitingUseless = false;
        } else if (isRetry && isExhausted && budget.tokens < ONE_TOKEN) isWaitingUseless = true;
      },
    };
    return budget;
  };
}
