import {
  aFunction,
  anAmount,
  anObject,
  aString,
  check,
  fail,
  numberThat,
  type Rule,
  type Rules,
  withOptions,
} from '../control/check.js';
import type { Batch, Numbers, Period, Plan, Scenario, Traffic } from './scenario.js';

/** A checked plan, with its defaults. */
export type FullPlan = Plan & Required<Pick<Plan, 'clients' | 'layers' | 'fanOut' | 'normalMs' | 'runs' | 'measure'>>;

/** Policies, workers or unfinished calls that one run may hold. */
export const MOST_AT_ONCE = 250_000;

const upTo = (most: number): Rule =>
  numberThat((n) => n >= 1 && n <= most && !(n % 1), `a whole number from 1 to ${most}`);
const aSize = numberThat((n) => n > 0 && n < Infinity, 'a finite number > 0');
const aShare = numberThat((n) => n >= 0 && n <= 1, 'from 0 to 1, such as 0.2 for 20%');
const aPeriod: Rule = (value) => {
  const { fromMs, toMs } = (value ?? {}) as Period;
  return !(fromMs >= 0 && toMs > fromMs) && 'a period that lasts, as { fromMs, toMs }';
};

const PLAN_RULES: Rules<Plan> = {
  clients: upTo(MOST_AT_ONCE),
  load: anObject,
  server: aFunction,
  fault: aPeriod,
  measure: aPeriod,
  counts: aFunction,
  pool: anObject,
  layers: upTo(20),
  fanOut: upTo(10_000),
  options: anObject,
  normalMs: anAmount,
  runs: upTo(10_000),
};

export const isBatch = (load: Traffic | Batch): load is Batch => 'calls' in load;

export function checkScenario(scenario: Scenario): void {
  check('a scenario', scenario, anObject);
  check("a scenario's name", scenario.name, aString);
  check("a scenario's plan", scenario.plan, aFunction);
}

/** The scenario's numbers, with the user's changes. */
export function numbersOf(scenario: Scenario, changes: Partial<Numbers> | undefined): Numbers {
  checkScenario(scenario);
  const { numbers = {} } = scenario;
  const rules = Object.keys(numbers).map((name) => [name, name.endsWith('Share') ? aShare : anAmount]);
  return withOptions(numbers, changes, Object.fromEntries(rules), 'numbers.');
}

export function planOf(scenario: Scenario, numbers: Numbers): FullPlan {
  const defaults = { clients: 1, layers: 1, fanOut: 1, normalMs: 1000, runs: 1 };
  const plan = withOptions(defaults as FullPlan, scenario.plan(numbers) ?? {}, PLAN_RULES, 'plan.');
  const { load, clients, layers, fanOut, pool } = plan;
  check('plan.load', load, anObject);
  check('plan.server', plan.server, aFunction);
  if (pool) {
    check('pool.workers', pool.workers, upTo(MOST_AT_ONCE));
    check('pool.patienceMs', pool.patienceMs, anAmount);
    check('pool.localShare', pool.localShare, aShare);
  }
  if (isBatch(load)) {
    check('calls', load.calls, upTo(Number.MAX_SAFE_INTEGER));
    check('workers', load.workers, upTo(MOST_AT_ONCE));
  } else {
    check('callsPerSecond', load.callsPerSecond, aSize);
    check('burst', load.burst ?? 1, upTo(MOST_AT_ONCE));
    check('durationMs', load.durationMs, aSize);
    if (((plan.measure ?? plan.fault)?.fromMs ?? 0) >= load.durationMs)
      fail('the traffic ends before the time to be measured');
  }
  if (clients * Math.max(layers, isBatch(load) ? load.workers * fanOut : 1) > MOST_AT_ONCE) {
    fail(`a plan may hold at most ${MOST_AT_ONCE} policies or workers`);
  }
  return { ...plan, measure: plan.measure ?? ((!isBatch(load) && plan.fault) || { fromMs: 0, toMs: Infinity }) };
}
