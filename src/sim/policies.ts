import { windowBudget } from '../control/window-budget.js';
import type { PolicyOptions } from '../engine/policy-options.js';

export const UNGUARDED = { budget: false, breaker: false } as const;
export const NO_RETRY = { ...UNGUARDED, maxAttempts: 1 } as const;

/** The usual ways to retry, to compare yours with. All but the first make 4 attempts. */
export const usualPolicies: Readonly<Record<string, PolicyOptions>> = {
  'no retry': NO_RETRY,
  'immediate retry': { ...UNGUARDED, baseDelayMs: 0 },
  'backoff, no jitter': { ...UNGUARDED, jitter: 'none' },
  textbook: {
    budget: windowBudget({ ratio: 0.1, windowMs: 60_000 }),
    breaker: { minFailures: 5, minDurationMs: 0, openMs: 30_000 },
  },
  defaults: {},
};
