// How a member reads the evidence: with its own options, and so that no one other member can sway the result.
import { type BreakerOptions, isOutage } from '../control/breaker.js';
import { BUDGET_DEFAULTS, type BudgetOptions } from '../control/budget.js';
import { CROWD, type Evidence, type Run } from './evidence.js';

const sum = (counts: number[]): number => counts.reduce((total, count) => total + count, 0);

const eachMember = <Value>(table: Readonly<Record<string, Value>>, except?: string): Value[] =>
  Object.entries(table).flatMap(([id, value]) => (id === CROWD || id === except ? [] : [value]));

const spanOf = (runs: Run[]): number =>
  Math.max(...runs.map(({ lastAt }) => lastAt)) - Math.min(...runs.map(({ firstAt }) => firstAt));

/** The failing routes if the runs amount to an outage, and otherwise `undefined`. */
export function routesInOutage({ runs }: Evidence, options: BreakerOptions, usualRun: number): Set<string> | undefined {
  const members = eachMember(runs).sort((one, other) => other.failures - one.failures);
  const [worst, secondWorst] = members;
  if (!secondWorst) return;
  const all = Object.values(runs);
  const without = (member: Run | undefined): Run[] => all.filter((run) => run !== member);
  // The member with the most failures may have a fault of its own, so it counts for no more than the next.
  const failures = sum(without(worst).map((run) => run.failures)) + secondWorst.failures;
  const spanMs = Math.min(...members.map((member) => spanOf(without(member))));
  if (!isOutage(options, failures, usualRun, spanMs)) return;
  return new Set(without(worst).flatMap(({ routes }) => Object.keys(routes)));
}

/** The retries that the fleet's successes still pay for. The other member that has spent most is left out. */
export function tokensLeft({ successes, retries }: Evidence, options: BudgetOptions, ownId: string): number {
  const { burst = BUDGET_DEFAULTS.burst, ratio = BUDGET_DEFAULTS.ratio } = options;
  const spent = sum(Object.values(retries)) - Math.max(0, ...eachMember(retries, ownId));
  return burst + ratio * successes - spent;
}
