import { type Check, checkGoals } from './goals.js';
import { checkHarm } from './harm.js';
import { NO_RETRY } from './policies.js';
import type { Numbers, Scenario } from './scenario.js';
import { type SimulateOptions, type SimulationResult, simulate } from './simulate.js';

/** How a policy fared against no retry, and against the scenario's goals. */
export interface Judgement {
  /** Every check is met. */
  readonly holdsUp: boolean;
  readonly checks: readonly Check[];
  readonly result: SimulationResult;
  /** The run with no retry, on the same seed and numbers. */
  readonly baseline: SimulationResult;
}

export function checksOf(scenario: Scenario, result: SimulationResult, baseline: SimulationResult): Check[] {
  const { missed, timeline, ...measures } = result;
  const goals = missed === null ? {} : (scenario.goals ?? {});
  return [...checkGoals(measures, goals), ...checkHarm(measures, baseline)];
}

/** Simulates a policy and then no retry, and checks the first against the second and the scenario's goals. */
export async function judge<Own extends Numbers>(
  scenario: Scenario<Own>,
  options?: SimulateOptions<NoInfer<Own>>,
): Promise<Judgement> {
  const result = await simulate(scenario, { ...options, onProgress: (share) => options?.onProgress?.(share / 2) });
  const onProgress = (share: number): void => options?.onProgress?.((1 + share) / 2);
  const baseline = await simulate(scenario, { ...options, policy: NO_RETRY, onProgress });
  const checks = checksOf(scenario, result, baseline);
  return { holdsUp: checks.every(({ isMet }) => isMet), checks, result, baseline };
}
