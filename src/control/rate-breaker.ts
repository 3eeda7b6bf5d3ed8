import { type BreakerFactory, OPENING_RULES, type OpeningOptions } from './breaker.js';
import { aCount, aPositive, checkCalled, numberThat, type Rules, withOptions } from './check.js';
import { SlidingCount } from './sliding-count.js';

/** Options of `rateBreaker`. */
export interface RateBreakerOptions extends OpeningOptions {
  /** The share of attempts, above 0 and up to 1, that must fail or be slow. Default 0.5. */
  failureRate?: number;
  /** An attempt that takes this long counts as failed, even if it succeeds. Default none. */
  slowCallMs?: number;
  /** The window's length. Default 10000. */
  windowMs?: number;
  /** Attempts that the window must hold before it may open. Default 20. */
  minCalls?: number;
}

/** A breaker that opens on the share of failed or slow attempts in a sliding window. Pass it as `breaker`. */
export function rateBreaker(options?: RateBreakerOptions): BreakerFactory {
  checkCalled('rateBreaker', options);
  const defaults = { failureRate: 0.5, slowCallMs: Infinity, windowMs: 10_000, minCalls: 20 };
  const rules: Rules<RateBreakerOptions> = {
    failureRate: numberThat((rate) => rate > 0 && rate <= 1, 'above 0 and at most 1, such as 0.5 for 50%'),
    slowCallMs: aPositive,
    windowMs: aPositive,
    minCalls: aCount,
    ...OPENING_RULES,
  };
  const settings = withOptions(defaults, options, rules, 'rateBreaker.');
  const { failureRate, slowCallMs, windowMs, minCalls, ...opening } = settings;
  return ({ clock }) => {
    const attempts = new SlidingCount(windowMs);
    const failures = new SlidingCount(windowMs);
    return {
      ...opening,
      record(failed, _isRetry, startedAt) {
        const now = clock.now();
        const total = attempts.add(now, 1);
        const bad = failures.add(now, failed || now - startedAt >= slowCallMs ? 1 : 0);
        return total >= minCalls && bad / total >= failureRate;
      },
    };
  };
}
