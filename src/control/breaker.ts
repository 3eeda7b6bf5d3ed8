import { aCount, anAmount, listOf, oneOf, type Rules, withOptions } from './check.js';
import type { Environment } from './system.js';

/** What happens around an opening, whatever rule caused it. */
export interface OpeningOptions {
  /** The wait before the first probe. Default 500. */
  openMs?: number;
  /** The longest wait between probes, never below `openMs`. Default 2000. */
  maxOpenMs?: number;
  /** Also opens when a call gives up for one of these reasons. Default none. */
  openOn?: readonly ('budget' | 'attempts')[];
}

/** The rule that says when to open. Probes, refusals and closing are the policy's work. */
export interface Breaker extends Readonly<OpeningOptions> {
  /** An attempt that began at `startedAt` has ended. Returns true to open. Aborts and 429s are not reported. */
  record(failed: boolean, isRetry: boolean, startedAt: number): boolean;
}

/** Makes a breaker for each policy or origin, and again each time that the circuit opens or closes. */
export type BreakerFactory = (environment: Environment) => Breaker;

/** Options of the default breaker, which opens on an outage and not on bad luck. */
export interface BreakerOptions extends OpeningOptions {
  /** First attempts that must fail in a row, with no success between. Default 10. */
  minFailures?: number;
  /** The time that those failures must span. Default 3000. */
  minDurationMs?: number;
}

export const BREAKER_DEFAULTS = { minFailures: 10, minDurationMs: 3000 };

export const OPENING_RULES: Rules<OpeningOptions> = {
  openMs: anAmount,
  maxOpenMs: anAmount,
  openOn: /* @__PURE__ */ listOf(/* @__PURE__ */ oneOf('budget', 'attempts')),
};

const RULES: Rules<BreakerOptions> = /* @__PURE__ */ Object.assign(
  { minFailures: aCount, minDurationMs: anAmount },
  OPENING_RULES,
);

export function outageBreaker(options?: BreakerOptions): BreakerFactory {
  const { minFailures, minDurationMs, openMs, maxOpenMs, openOn } = withOptions<
    BreakerOptions & typeof BREAKER_DEFAULTS
  >(BREAKER_DEFAULTS, options, RULES, 'breaker.');
  return ({ clock }) => {
    let failures = 0;
    let firstFailureAt = 0;
    return {
      openMs,
      maxOpenMs,
      openOn,
      record(failed, isRetry) {
        if (!failed) failures = 0;
        if (!failed || isRetry) return false;
        const now = clock.now();
        if (!failures++) firstFailureAt = now;
        return failures >= minFailures && now - firstFailureAt >= minDurationMs;
      },
    };
  };
}
