import { aCount, anAmount, listOf, oneOf, type Rules, withOptions } from './check.js';
import type { Environment } from './system.js';
import type { TrackRecord } from './track-record.js';

/** What happens around an opening, whatever rule caused it. */
export interface OpeningOptions {
  /** The wait before the first probe, which then doubles. Default: a thirtieth of the outage so far; 500 in a factory. */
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
  /** Times the probes by the dependency's track record, and not by `openMs`. Default false. */
  readonly isAdaptive?: boolean;
  /** While the circuit is open, the failures in a row after which a further HTTP route is refused. Default 2. */
  readonly minFailures?: number;
}

/** Makes a breaker for each policy or origin, and again each time that the circuit opens or closes. */
export type BreakerFactory = (environment: Environment) => Breaker;

/** The same, for a breaker that reads its dependency's track record. */
export type DependencyBreakerFactory = (environment: Environment, record: TrackRecord) => Breaker;

/** Options of the default breaker, which opens on an outage and not on bad luck. */
export interface BreakerOptions extends OpeningOptions {
  /** First attempts that must fail in a row, with no success between. Default 10 × (1 + the usual run). */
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

/** Whether a run of failures is an outage: long by the dependency's own standards, and no longer a blip. */
export function isOutage(options: BreakerOptions, run: number, usualRun: number, spanMs: number): boolean {
  const {
    minFailures = BREAKER_DEFAULTS.minFailures * (1 + usualRun),
    minDurationMs = BREAKER_DEFAULTS.minDurationMs,
  } = options;
  return run >= Math.round(minFailures) && spanMs >= minDurationMs;
}

export function outageBreaker(options?: BreakerOptions): DependencyBreakerFactory {
  const given = withOptions<BreakerOptions>({}, options, RULES, 'breaker.');
  const { openMs, maxOpenMs, openOn } = given;
  return ({ clock }, record) => {
    let firstFailedAt = 0;
    return {
      openMs,
      maxOpenMs,
      openOn,
      minFailures: given.minFailures,
      isAdaptive: openMs === undefined && maxOpenMs === undefined,
      record(failed, isRetry) {
        // A failed retry adds nothing to the run, but by default shows that it lasts: every worker may be waiting to retry.
        if (!failed || (isRetry && given.minDurationMs !== undefined)) return false;
        const now = clock.now();
        if (record.run === 1 && !isRetry) firstFailedAt = now;
        // By default the time counts from the start of the first attempt, so that slow failures add nothing to it.
        const since = given.minDurationMs === undefined ? record.runStartedAt : firstFailedAt;
        return isOutage(given, record.run, record.usualRun, now - since);
      },
    };
  };
}
