import type { PolicyOptions } from '../engine/policy-options.js';
import {
  type Batch,
  type Goals,
  type Numbers,
  type Period,
  RunawayError,
  type Scenario,
  type SimulationResult,
  simulate,
  type Traffic,
  usualPolicies,
} from '../sim/index.js';
import { type FullPlan, numbersOf, planOf } from '../sim/plan.js';
import { mistakeIn } from './usage.js';

/** One policy in one scenario. It has a result, or else an error. */
export interface Row {
  readonly policy: string;
  /** It came from `--policy`. */
  readonly isOwn: boolean;
  readonly result?: SimulationResult;
  readonly error?: string;
}

/** Every policy in one scenario. */
export interface Comparison {
  readonly scenario: string;
  readonly description: string;
  readonly numbers: Numbers;
  readonly load: Traffic | Batch;
  readonly fault: Period | undefined;
  readonly goals: Goals | undefined;
  readonly rows: readonly Row[];
}

export interface Request {
  readonly ownPolicies: readonly [name: string, options: PolicyOptions][];
  readonly seed: number;
  onProgress(policy: string, share: number): void;
}

/** Checks the numbers at once, so that a mistake shows before anything has run. Gives the function that runs it. */
export function prepare(scenario: Scenario, numbers: Numbers): (request: Request) => Promise<Comparison> {
  const { name, goals, rivals } = scenario;
  let plan: FullPlan;
  let description: string;
  try {
    plan = planOf(scenario, numbersOf(scenario, numbers));
    description = scenario.describe?.(numbers) ?? name;
  } catch (error) {
    throw mistakeIn(name, error);
  }

  return async ({ ownPolicies, seed, onProgress }) => {
    const entrants = [...Object.entries({ ...usualPolicies, ...rivals }), ...ownPolicies].flatMap((entry) => {
      const entrant = { label: entry[0], policy: entry[1], isOwn: ownPolicies.includes(entry), retryContext: false };
      const joinsContext = plan.layers > 1 && (entrant.isOwn || entrant.label === 'defaults');
      const joined = { ...entrant, label: `${entrant.label} + retryContext`, retryContext: true };
      return joinsContext ? [entrant, joined] : [entrant];
    });
    const rows: Row[] = [];
    for (const { label, policy, isOwn, retryContext } of entrants) {
      const report = (share: number): void => onProgress(label, (rows.length + share) / entrants.length);
      const outcome = await simulate(scenario, { policy, seed, numbers, retryContext, onProgress: report }).then(
        (result) => ({ result }),
        (error) => ({ error: error instanceof RunawayError ? error.message : `threw ${error}` }),
      );
      rows.push({ policy: label, isOwn, ...outcome });
    }
    return { scenario: name, description, numbers, load: plan.load, fault: plan.fault, goals, rows };
  };
}
