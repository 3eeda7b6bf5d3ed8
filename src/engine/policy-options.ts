import { type BreakerFactory, type BreakerOptions, outageBreaker } from '../control/breaker.js';
import { type BudgetFactory, type BudgetOptions, tokenBudget } from '../control/budget.js';
import {
  aBoolean,
  aCount,
  aFunction,
  anObject,
  numberThat,
  oneOf,
  type Rule,
  type Rules,
  withOptions,
} from '../control/check.js';
import type { Fallback } from './fallback.js';
import type { Guard } from './guard.js';
import { type HedgeOptions, type HedgeSettings, hedgeSettings } from './hedge.js';
import { CALL_RULES, type CommonOptions, DEFAULTS, type RetryOptions, type Settings } from './options.js';
import { aTargetList } from './targets.js';
import { MOST_WAITERS } from './wait-queue.js';

/** State shared between processes, made by `redisFleet`. */
export interface Fleet {
  /** @internal */
  createGuard(settings: PolicySettings, origin?: string): Guard;
  /** Sends what is still batched, and says whether Redis took it. Await it before a short-lived process exits. */
  flush(): Promise<boolean>;
}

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

/** What a policy and each of its calls take, and `retry` does not. */
export interface FallbackOption<Substitute> {
  /** Answers for an unavailable dependency. Never after an abort, a permanent failure or an effect's unknown outcome. */
  fallback?: Fallback<Substitute>;
}

/** Options of one of a policy's calls. */
export interface RunOptions<T = unknown, Substitute = T> extends RetryOptions<T>, FallbackOption<Substitute> {
  /** False keeps this call from being hedged. True lets an HTTP write be, if it is safe to repeat. */
  hedge?: boolean;
}

/** Options of `createPolicy`. */
export interface PolicyOptions<T = unknown, Substitute = T, Target = unknown>
  extends CommonOptions<T>,
    FallbackOption<Substitute>,
    SharedOptions<Target> {}

/** A policy's checked options, with its controls made into factories. */
export type PolicySettings = Settings &
  Omit<SharedOptions, 'budget' | 'breaker' | 'hedge'> & {
    /** Something other than the deadline and the events needs to know when attempts begin. */
    readonly isTimed: boolean | undefined;
    readonly protocol?: 'http' | 'grpc';
    readonly hedging: HedgeSettings | undefined;
    readonly budget: BudgetFactory;
    readonly breaker: BreakerFactory;
    readonly asGiven: SharedOptions;
  };

const aControl: Rule = (value) => !/boolean|object|function/.test(typeof value) && 'false, options or a factory';

const SHARED_RULES: Rules<SharedOptions> = {
  budget: aControl,
  breaker: aControl,
  fleet: (value) => !(value as Fleet | null)?.flush && 'a redisFleet()',
  hedge: (value) => aBoolean(value) && anObject(value) && 'a boolean or options',
  targets: (value) => aFunction(value) && aTargetList(value),
  prefer: /* @__PURE__ */ oneOf('least-busy', 'first'),
  maxConcurrent: aCount,
  maxQueued: /* @__PURE__ */ numberThat((n) => n >= 0 && n <= MOST_WAITERS && !(n % 1), 'a whole number, 0 to 200000'),
  throttle: aBoolean,
};

/** One key on every call would make a server replay the first call's answer to all the others. */
export const perCallOnly: Rule = () => 'set for each call';

const RUN_RULES = /* @__PURE__ */ Object.assign({ fallback: aFunction }, CALL_RULES);
const HEDGING_RULES = /* @__PURE__ */ Object.assign({ hedge: aBoolean }, RUN_RULES);
const UNHEDGED_RULES = /* @__PURE__ */ Object.assign(
  { hedge: (value: unknown) => value !== false && 'set on the policy too' },
  RUN_RULES,
);
export const POLICY_RULES = /* @__PURE__ */ Object.assign({}, RUN_RULES, SHARED_RULES, { idempotencyKey: perCallOnly });

/** The rules for the options of one of a policy's calls. */
export const callRules = ({ hedging }: PolicySettings): Rules<RunOptions> => (hedging ? HEDGING_RULES : UNHEDGED_RULES);

const noBudget: BudgetFactory = () => ({ onCall() {}, acquire: () => true, record() {} });
const noBreaker: BreakerFactory = () => ({ record: () => false });

function factoryFor<Options, Factory>(
  option: unknown,
  off: Factory,
  standard: (options?: Options) => Factory,
): Factory {
  if (typeof option === 'function') return option as Factory;
  return option === false ? off : standard(option === true ? undefined : (option as Options));
}

export function policySettings(
  options: object = {},
  rules: Readonly<Record<string, Rule>> = POLICY_RULES,
): PolicySettings {
  const settings = withOptions<Omit<Settings, 'hedge'> & SharedOptions>(DEFAULTS, options, rules);
  const { budget, breaker, hedge, throttle } = settings;
  return Object.assign(settings, {
    asGiven: { budget, breaker },
    isTimed: typeof breaker === 'function' || throttle,
    hedge: undefined,
    hedging: hedge ? hedgeSettings(hedge) : undefined,
    budget: factoryFor(budget, noBudget, tokenBudget),
    breaker: factoryFor(breaker, noBreaker, outageBreaker),
  });
}
