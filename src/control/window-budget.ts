import type { BudgetFactory } from './budget.js';
import { anAmount, aPositive, checkCalled, type Rules, withOptions } from './check.js';
import { SlidingCount } from './sliding-count.js';

/** Options of `windowBudget`. */
export interface WindowBudgetOptions {
  /** Retries allowed for each call in the window. Default 0.1. */
  ratio?: number;
  /** The window's length. Default 60000. */
  windowMs?: number;
  /** Retries allowed in a window however few calls it holds. Default 10. */
  minRetries?: number;
}

const RULES: Rules<WindowBudgetOptions> = { ratio: anAmount, windowMs: aPositive, minRetries: anAmount };

/** The textbook budget: a hard cap on the share of retries in a sliding window. It refuses at once. */
export function windowBudget(options?: WindowBudgetOptions): BudgetFactory {
  checkCalled('windowBudget', options);
  const defaults = { ratio: 0.1, windowMs: 60_000, minRetries: 10 };
  const { ratio, windowMs, minRetries } = withOptions(defaults, options, RULES, 'windowBudget.');
  return ({ clock }) => {
    const calls = new SlidingCount(windowMs);
    const retries = new SlidingCount(windowMs);
    const left = (now: number): number => Math.max(minRetries, calls.add(now, 0) * ratio) - retries.add(now, 0);
    return {
      onCall: () => void calls.add(clock.now(), 1),
      acquire() {
        const now = clock.now();
        const isGranted = left(now) >= 1;
        if (isGranted) retries.add(now, 1);
        return isGranted;
      },
      record() {},
      get tokens() {
        return Math.max(0, left(clock.now()));
      },
    };
  };
}
