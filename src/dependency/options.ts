import {
  type BreakerFactory,
  type BreakerOptions,
  type DependencyBreakerFactory,
  outageBreaker,
} from '../control/breaker.js';
import {
  type BudgetFactory,
  type BudgetOptions,
  type DependencyBudgetFactory,
  tokenBudget,
} from '../control/budget.js';
import { aBoolean, aCount, aFunction, anObject, numberThat, oneOf, type Rule, type Rules } from '../control/check.js';
import type { Listener } from '../control/observe.js';
import type { Environment } from '../control/system.js';
import type { Fleet } from './fleet.js';
import { type HedgeOptions, type HedgeSettings, hedgeSettings } from './hedging.js';
import type { DependencyEvent } from './stats.js';
import { MOST_WAITERS } from './wait-queue.js';

/** Options that hold state shared by a policy's calls, and so cannot be set for one call. */
export interface SharedOptions<Target = unknown> {
  /** Bounds failed retries by successes. `false`, options for the default, or another budget. Default on. */
  budget?: boolean | BudgetOptions | BudgetFactory;
  /** Refuses calls during an outage. `false`, options for the default, or another breaker. Default on. */
  breaker?: boolean | BreakerOptions | BreakerFactory;
  /** Shares the budget and the breaker between processes: `redisFleet(client)`. The policy needs a `name`. Default off. */
  fleet?: Fleet;
  /** Sends a copy of an attempt that is slow, and takes the first success. Default off. */
  hedge?: boolean | HedgeOptions;
  /** Replicas, or a function that gives today's. Each has a breaker of its own. Default none. */
  targets?: readonly Target[] | (() => readonly Target[]);
  /** The less busy of two random healthy targets, or the first healthy one. Default `'least-busy'`. */
  prefer?: 'least-busy' | 'first';
  /** Attempts that may run at once. Further ones queue. Default none. */
  maxConcurrent?: number;
  /** Calls that may queue for `maxConcurrent` or `throttle`, up to 200000. Default 100000. */
  maxQueued?: number;
  /** Learns the server's rate limit from its refusals, and paces attempts under it. Default false. */
  throttle?: boolean;
}

/** Checked options, with the budget and the breaker made into factories. */
export interface DependencySettings
  extends Omit<SharedOptions, 'budget' | 'breaker' | 'hedge'>,
    Environment,
    Listener<DependencyEvent> {
  readonly protocol?: 'http' | 'grpc';
  readonly hedge: HedgeSettings | undefined;
  readonly budget: DependencyBudgetFactory;
  readonly breaker: DependencyBreakerFactory;
  readonly asGiven: Pick<SharedOptions, 'budget' | 'breaker'>;
}

const MOST_TARGETS = 10_000;

export const aTargetList: Rule = (value) =>
  !(Array.isArray(value) && value.length && value.length <= MOST_TARGETS && !value.includes(undefined)) &&
  `an array of 1 to ${MOST_TARGETS} targets, none undefined`;

const aControl: Rule = (value) =>
  !['boolean', 'object', 'function'].includes(typeof value) && 'false, options or a factory';

export const SHARED_RULES: Rules<SharedOptions> = {
  budget: aControl,
  breaker: aControl,
  fleet: (value) => !(value as Fleet | null)?.flush && 'a redisFleet()',
  hedge: (value) => aBoolean(value) && anObject(value) && 'a boolean or options',
  targets: (value) => aFunction(value) && aTargetList(value),
  prefer: /* @__PURE__ */ oneOf('least-busy', 'first'),
  maxConcurrent: aCount,
  maxQueued: /* @__PURE__ */ numberThat(
    (n) => Number.isInteger(n) && n >= 0 && n <= MOST_WAITERS,
    'a whole number, 0 to 200000',
  ),
  throttle: aBoolean,
};

const noBudget: DependencyBudgetFactory = () => ({ onCall() {}, acquire: () => true, record() {} });
const noBreaker: DependencyBreakerFactory = () => ({ record: () => false });

function factoryFor<Options, Factory>(
  option: unknown,
  off: Factory,
  standard: (options?: Options) => Factory,
): Factory {
  if (typeof option === 'function') return option as Factory;
  return option === false ? off : standard(option === true ? undefined : (option as Options));
}

export function dependencySettings(
  options: SharedOptions & Environment & Listener<DependencyEvent>,
): DependencySettings {
  const { budget, breaker, hedge, fleet, targets, prefer, maxConcurrent, maxQueued, throttle } = options;
  const { clock, random, name, onEvent } = options;
  return {
    budget: factoryFor(budget, noBudget, tokenBudget),
    breaker: factoryFor(breaker, noBreaker, outageBreaker),
    hedge: hedge ? hedgeSettings(hedge) : undefined,
    asGiven: { budget, breaker },
    fleet,
    targets,
    prefer,
    maxConcurrent,
    maxQueued,
    throttle,
    clock,
    random,
    name,
    onEvent,
  };
}
