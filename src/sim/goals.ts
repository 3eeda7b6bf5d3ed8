import { aLimit, fail, withOptions } from '../control/check.js';
import type { Measures } from './measures.js';
import type { Goals } from './scenario.js';

/** One bound on one measure, and whether a run kept to it. */
export interface Check {
  /** `scenario` is one of the scenario's goals, `no retry` is derived from that run, and `always` holds in every run. */
  readonly source: 'scenario' | 'no retry' | 'always';
  readonly measure: keyof Measures;
  readonly value: number | null;
  readonly min?: number;
  readonly max?: number;
  readonly isMet: boolean;
}

/** Checks a run against a scenario's own goals. */
export function checkGoals(measures: Measures, goals: Goals): Check[] {
  return (Object.keys(goals) as (keyof Measures)[]).map((measure) => {
    const bounds: Pick<Check, 'min' | 'max'> = withOptions(
      {},
      goals[measure],
      { min: aLimit, max: aLimit },
      `goals.${measure}.`,
    );
    const { min = -Infinity, max = Infinity } = bounds;
    const value = measures[measure];
    if (value === undefined) fail(`unknown goal ${measure}: use one of ${Object.keys(measures).join(', ')}`);
    // With no refusals, none was slow. Any other goal needs its measure.
    const isMet = value === null ? measure === 'immediate' : value >= min && value <= max;
    return { source: 'scenario', measure, value, ...bounds, isMet };
  });
}
