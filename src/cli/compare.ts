import type { PolicyOptions } from '../engine/policy-options.js';
import {
  type Batch,
  type Goals,
  type Numbers,
  type Period,
  RunawayError,
  type Scenario,
  simulate,
  type Traffic,
  usualPolicies,
} from '../sim/index.js';
import { checksOf } from '../sim/judge.js';
import { type FullPlan, numbersOf, planOf } from '../sim/plan.js';
import { NO_RETRY } from '../sim/policies.js';
import type { Outcome } from './outcome.js';
import { findSuspect, type Suspect } from './suspect.js';
import { mistakeIn } from './usage.js';

/** One policy in one scenario. */
export interface Row extends Outcome {
  readonly policy: string;
  /** The policy's name, without the `retryContext` that `policy` may add. */
  readonly name: string;
  /** It came from `--policy`. */
  readonly isOwn: boolean;
  /** It gets a verdict: it is the user's, or it is the defaults and the user named none. */
  readonly isOnTrial: boolean;
  /** The other rows are checked against this one. */
  readonly isBaseline: boolean;
  /** Set if the policy is on trial and misses a goal. */
  readonly suspect?: Suspect;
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

export type NamedPolicy = readonly [name: string, options: PolicyOptions];

export interface Request {
  readonly ownPolicies: readonly NamedPolicy[];
  readonly seed: number;
  onProgress(policy: string, share: number): void;
}

interface Entrant extends Pick<Row, 'policy' | 'name' | 'isOwn' | 'isOnTrial' | 'isBaseline'> {
  readonly options: PolicyOptions;
  readonly retryContext: boolean;
}

function entrantsOf({ rivals }: Scenario, { layers }: FullPlan, ownPolicies: readonly NamedPolicy[]): Entrant[] {
  return [...Object.entries({ ...usualPolicies, ...rivals }), ...ownPolicies].flatMap((entry) => {
    const [policy, options] = entry;
    const isOwn = ownPolicies.includes(entry);
    const isOnTrial = ownPolicies.length ? isOwn : policy === 'defaults';
    const entrant = {
      policy,
      name: policy,
      options,
      isOwn,
      isOnTrial,
      isBaseline: options === NO_RETRY,
      retryContext: false,
    };
    const joinsContext = layers > 1 && (isOwn || policy === 'defaults');
    return joinsContext ? [entrant, { ...entrant, policy: `${policy} + retryContext`, retryContext: true }] : [entrant];
  });
}

/** Checks the numbers at once, so that a mistake shows before anything has run. Gives the function that runs it. */
export function prepare(scenario: Scenario, numbers: Numbers): (request: Request) => Promise<Comparison> {
  const { name, goals } = scenario;
  let plan: FullPlan;
  let description: string;
  try {
    plan = planOf(scenario, numbersOf(scenario, numbers));
    description = scenario.describe?.(numbers) ?? name;
  } catch (error) {
    throw mistakeIn(name, error);
  }

  return async ({ ownPolicies, seed, onProgress }) => {
    const entrants = entrantsOf(scenario, plan, ownPolicies);
    const baseline = simulate(scenario, {
      policy: NO_RETRY,
      seed,
      numbers,
      onProgress: () => onProgress('no retry', 0),
    });
    const rows: Row[] = [];
    for (const { options, retryContext, ...entrant } of entrants) {
      const report = (share: number): void => onProgress(entrant.policy, (rows.length + share) / entrants.length);
      const tryOptions = async (policy: PolicyOptions): Promise<Outcome> => {
        try {
          const noRetry = await baseline;
          const settings = { policy, seed, numbers, retryContext, onProgress: report };
          const result = policy === NO_RETRY ? noRetry : await simulate(scenario, settings);
          return { result, checks: checksOf(scenario, result, noRetry) };
        } catch (error) {
          return { checks: [], error: error instanceof RunawayError ? error.message : `threw ${error}` };
        }
      };
      const outcome = await tryOptions(options);
      const baselineResult = rows.find(({ isBaseline }) => isBaseline)?.result;
      const suspect = entrant.isOnTrial ? await findSuspect(options, outcome, baselineResult, tryOptions) : undefined;
      rows.push({ ...entrant, ...outcome, suspect });
    }
    return { scenario: name, description, numbers, load: plan.load, fault: plan.fault, goals, rows };
  };
}
