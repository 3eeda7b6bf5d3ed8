// The goals that every scenario has: a policy must do no more harm than not retrying.
import type { Check } from './goals.js';
import type { Measures } from './measures.js';

/** How much worse than no retry a policy may do. The margins leave room for chance, and for probing. */
export const MARGINS = {
  successShare: 0.02,
  loadFactor: 1.5,
  /** A rescued call is worth more requests in a batch, where calls take turns at a row or a limit. */
  requestsForRescue: { traffic: 3, batch: 10 },
  backFactor: 1.5,
  backMs: 3000,
} as const;

/** Keeps a value that is exactly on its bound from missing it by a rounding error. */
const ROUNDING = 1e-9;

function successCheck({ success, successes }: Measures, baseline: number): Check {
  const min = baseline - MARGINS.successShare;
  // Where no retry fails every call too, a policy that never gets a call through would otherwise pass.
  if (min <= 0 || !successes) {
    return { source: 'always', measure: 'successes', value: successes, min: 1, isMet: successes > 0 };
  }
  return { source: 'no retry', measure: 'success', value: success, min, isMet: (success ?? 0) >= min - ROUNDING };
}

function loadCheck({ load, success, tookMs }: Measures, baseline: Measures): Check {
  const rescuedShare = Math.max(0, (success ?? 0) - (baseline.success ?? 0));
  const allowance = MARGINS.requestsForRescue[tookMs === null ? 'traffic' : 'batch'] * rescuedShare;
  const max = MARGINS.loadFactor * (baseline.load ?? 1) + allowance;
  return { source: 'no retry', measure: 'load', value: load, max, isMet: (load ?? 0) <= max + ROUNDING };
}

function recoveryCheck({ backMs, tookMs }: Measures, baseline: Measures): Check | undefined {
  // No retry ends a batch early by failing it, so its time is no standard.
  if (tookMs !== null) return { source: 'always', measure: 'tookMs', value: tookMs, isMet: tookMs < Infinity };
  if (backMs === null || baseline.backMs === null) return undefined;
  const back = { measure: 'backMs', value: backMs } as const;
  if (baseline.backMs === Infinity) return { source: 'always', ...back, isMet: backMs < Infinity };
  const max = MARGINS.backFactor * baseline.backMs + MARGINS.backMs;
  return { source: 'no retry', ...back, max, isMet: backMs <= max };
}

/** Checks a run against the same run with no retry, on success, load and recovery. */
export function checkHarm(measures: Measures, baseline: Measures): Check[] {
  // A run that measured nothing has shown nothing, and must not pass.
  if (baseline.success === null) return [{ source: 'always', measure: 'success', value: null, isMet: false }];
  const checks = [
    successCheck(measures, baseline.success),
    loadCheck(measures, baseline),
    recoveryCheck(measures, baseline),
  ];
  return checks.filter((check) => check !== undefined);
}
