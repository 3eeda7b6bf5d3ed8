import {
  aBoolean,
  aFunction,
  anObject,
  fail,
  numberThat,
  type Rule,
  type Rules,
  withOptions,
} from '../control/check.js';
import { createPolicy } from '../engine/policy.js';
import type { PolicyOptions } from '../engine/policy-options.js';
import { checkGoals } from './goals.js';
import type { Measures } from './measures.js';
import { numbersOf, planOf } from './plan.js';
import { type ClientFactory, runOnce } from './run.js';
import type { Numbers, Scenario } from './scenario.js';
import type { Moment } from './timeline.js';

/** Options of `simulate`. */
export interface SimulateOptions<Own extends Numbers = Numbers> {
  /** The options on trial, or a function that makes a client of your own. Default: secondwind's defaults. */
  // biome-ignore lint/suspicious/noExplicitAny: a policy's hooks are typed for its real results
  policy?: PolicyOptions<any> | ClientFactory;
  /** The same seed gives the same result. Default 1. */
  seed?: number;
  /** Changes to the scenario's numbers. Default none. */
  numbers?: Partial<Own>;
  /** The services of a chain mount `retryContext`. Default false. */
  retryContext?: boolean;
  /** Hears the share that is done, now and then. */
  onProgress?: (share: number) => void;
}

/** How one policy fared in one scenario. */
export interface SimulationResult extends Measures {
  /** The measures that miss the scenario's goals. Null if it has none, or if its numbers were changed. */
  readonly missed: readonly (keyof Measures)[] | null;
  /** The first run, in at most 256 slices. */
  readonly timeline: readonly Moment[];
}

export const aSeed: Rule = numberThat((n) => n >= 0 && n <= 1e15 && !(n % 1), 'a whole number from 0 to 10¹⁵');

const RULES: Rules<SimulateOptions> = {
  policy: (value) => aFunction(value) && anObject(value) && 'options or a function',
  seed: aSeed,
  numbers: anObject,
  retryContext: aBoolean,
  onProgress: aFunction,
};

/** Keeps the runs of one seed apart from those of the next. */
const RUN_STRIDE = 1_000_003;

export function checkPolicy(options: PolicyOptions): void {
  if ('run' in options) fail('the simulator takes the options of a policy, and not the policy itself');
  if (options.fleet) fail('a fleet needs a real Redis, and cannot be simulated: leave it out');
}

function clientsWith(options: PolicyOptions): ClientFactory {
  checkPolicy(options);
  const given = Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined));
  return ({ clock, random, ...plan }) =>
    createPolicy({ ...plan, ...given, targets: plan.targets ?? options.targets, clock, random });
}

function meanOf(runs: readonly Measures[]): Measures {
  const means = (Object.keys(runs[0] as Measures) as (keyof Measures)[]).map((name) => {
    const values = runs.flatMap((run) => run[name] ?? []);
    return [name, values.length ? values.reduce((sum, value) => sum + value) / values.length : null];
  });
  return Object.fromEntries(means);
}

/** Runs a policy, on the real engine, through a scenario in virtual time. Rejects with `RunawayError` if it runs away. */
export async function simulate<Own extends Numbers>(
  scenario: Scenario<Own>,
  options?: SimulateOptions<NoInfer<Own>>,
): Promise<SimulationResult> {
  const settings = withOptions<SimulateOptions>({}, options, RULES);
  const { policy = {}, seed = 1, retryContext = false, onProgress } = settings;
  const numbers = numbersOf(scenario, settings.numbers);
  const plan = planOf(scenario, numbers);
  const createClient = typeof policy === 'function' ? policy : clientsWith(policy);
  const runs: Measures[] = [];
  let timeline: Moment[] | undefined;
  while (runs.length < plan.runs) {
    const report = (share: number): unknown => onProgress?.((runs.length + share) / plan.runs);
    const trial = { createClient, hasRetryContext: retryContext, onProgress: report };
    const [measures, moments] = await runOnce(plan, trial, seed + runs.length * RUN_STRIDE);
    runs.push(measures);
    timeline ??= moments;
  }
  const measures = meanOf(runs);
  const isUnchanged = Object.entries(numbers).every(([name, value]) => scenario.numbers?.[name] === value);
  const checks = scenario.goals && isUnchanged ? checkGoals(measures, scenario.goals) : null;
  const missed = checks?.filter(({ isMet }) => !isMet).map(({ measure }) => measure) ?? null;
  return { ...measures, missed, timeline: timeline as Moment[] };
}
