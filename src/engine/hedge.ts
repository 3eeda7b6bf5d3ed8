import { ABORTED, type Classification } from '../classify/verdict.js';
import { aCount, anAmount, numberThat, type Rules, withOptions } from '../control/check.js';
import { LatencyQuantile } from '../control/latency.js';
import { Attempt } from './attempt.js';
import { emit } from './events.js';
import type { Guard } from './guard.js';
import { judge } from './judge.js';
import { release } from './release.js';

/** Options of `hedge`. */
export interface HedgeOptions {
  /** A copy goes when an attempt outlasts this quantile of recent successes. At most 0.999. Default 0.95. */
  quantile?: number;
  /** A fixed wait in place of the quantile. With 0, the copies go at once. Default none. */
  delayMs?: number;
  /** Copies of one attempt. They count towards `maxAttempts`. Default 1. */
  maxHedges?: number;
  /** Copies allowed for each attempt, over time. Default 0.1. */
  maxExtraLoad?: number;
}

export type HedgeSettings = HedgeOptions & Required<Omit<HedgeOptions, 'delayMs'>>;

/** The budget begins with what so many attempts earn. */
const HEAD_START = 100;
/** It holds what so many earn, and what those that are running have, as in a wide fan-out. */
const HEDGE_BURST = 500;

export function hedgeSettings(option: true | HedgeOptions): HedgeSettings {
  const rules: Rules<HedgeOptions> = {
    quantile: numberThat((share) => share > 0 && share <= 0.999, 'above 0 and at most 0.999'),
    delayMs: anAmount,
    maxHedges: aCount,
    maxExtraLoad: anAmount,
  };
  const defaults = { quantile: 0.95, maxHedges: 1, maxExtraLoad: 0.1 };
  return withOptions(defaults, option === true ? undefined : option, rules, 'hedge.');
}

/** How firmly a failure says "send no more". The firmest of a race's failures is the one that is decided on. */
const firmness = ({ kind, throttled, retryAfterMs = 0 }: Classification): number =>
  /transient|unknown/.test(kind) ? retryAfterMs + Number(!!throttled) : Infinity;

/** Launches an admitted attempt, races copies against it, and gives the judged attempt that decides the race. */
export type Hedger = (first: Attempt) => Promise<Attempt>;

export function createHedger(guard: Guard, options: HedgeSettings): Hedger {
  const { quantile, delayMs, maxHedges, maxExtraLoad } = options;
  const latency = new LatencyQuantile(quantile);
  let running = 0;
  let credit = Math.ceil(maxExtraLoad * HEAD_START);

  return async (first) => {
    const { call } = first;
    const { settings } = call;
    const { clock } = settings;
    const mayHedge = (settings.hedge ?? !call.isWrite) && call.isIdempotent && !call.isSingleUse;
    const gapMs = delayMs ?? latency.estimateMs;
    /** Attempts that are not yet judged, each with what cancels its timer. */
    const open = new Map<Attempt, ((result?: unknown) => void) | undefined>();
    const ended: Attempt[] = [];
    let hedgesLeft = mayHedge ? maxHedges : 0;
    let hedgeAt = Infinity;
    let wakeUp: (() => void) | undefined;
    let best: Attempt | undefined;

    function start(attempt: Attempt): void {
      const now = clock.now();
      hedgeAt = hedgesLeft-- ? now + gapMs : Infinity;
      call.wake = undefined;
      attempt.launch(now, () => {
        open.has(attempt) ? ended.push(attempt) : release(attempt.result);
        wakeUp?.();
      });
      open.set(attempt, call.wake);
    }

    function hedge(): void {
      const copy = new Attempt(call);
      hedgeAt = Infinity;
      if (credit < 1 || call.attempts >= settings.maxAttempts || call.interruption()) return;
      if (call.isSingleUse || call.history?.some(firmness) || !guard.admitsHedge(copy)) return;
      credit--;
      emit(settings, { type: 'hedge', attempt: call.attempts + 1 });
      start(copy);
    }

    running++;
    if (mayHedge) credit = Math.min(Math.ceil(maxExtraLoad * (HEDGE_BURST + running)), credit + maxExtraLoad);
    try {
      for (start(first); open.size; ) {
        const attempt = ended.shift();
        if (attempt) {
          open.delete(attempt);
          await judge(attempt);
          const { verdict } = attempt;
          const isBest = !best || !verdict || firmness(verdict) >= firmness(best.verdict as Classification);
          release((isBest ? best : attempt)?.result);
          call.last = best = isBest ? attempt : best;
          if (verdict) continue;
          // Timed from the first attempt: if that one lost, it would have taken at least this long.
          if (mayHedge) latency.add(clock.now() - first.startedAt);
          break;
        }
        if (call.aborting) throw call.aborting.error;
        const waitMs = hedgeAt - clock.now();
        let cancelTimer: (() => void) | undefined;
        const isDue =
          waitMs <= 0 ||
          (await new Promise<unknown>((resolve) => {
            call.wake = wakeUp = () => resolve(false);
            if (waitMs < Infinity) cancelTimer = clock.setTimer(() => resolve(true), waitMs);
          }));
        cancelTimer?.();
        if (isDue && !ended.length) hedge();
      }
      return best as Attempt;
    } finally {
      running--;
      for (const [loser, cancel] of open) {
        open.delete(loser);
        release(loser.result);
        cancel?.(undefined);
        loser.verdict = ABORTED;
        loser.useController().abort(call.aborting?.error);
        call.mayHaveApplied = true;
        guard.report(loser);
      }
    }
  };
}
