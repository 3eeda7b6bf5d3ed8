import { type BreakerFactory, type BreakerOptions, outageBreaker } from '../control/breaker.js';
import { type BudgetFactory, type BudgetOptions, tokenBudget } from '../control/budget.js';
import { type Rule, type Rules, withOptions } from '../control/check.js';
import type { Guard } from './guard.js';
import { CALL_RULES, type CommonOptions, DEFAULTS, type Settings } from './options.js';

/** State shared between processes, made by `redisFleet`. */
export interface Fleet {
  /** @internal */
  createGuard(settings: PolicySettings, origin?: string): Guard;
  /** Sends the counts that are still batched. Await it before a short-lived process exits. */
  flush(): Promise<void>;
}

/** Options that hold state shared by a policy's calls, and so cannot be set for one call. */
export interface SharedOptions {
  /** Bounds failed retries by successes. `false`, options for the default, or another budget. Default on. */
  budget?: boolean | BudgetOptions | BudgetFactory;
  /** Refuses calls during an outage. `false`, options for the default, or another breaker. Default on. */
  breaker?: boolean | BreakerOptions | BreakerFactory;
  /** Shares the budget and the breaker between processes: `redisFleet(client)`. The policy needs a `name`. Default off. */
  fleet?: Fleet;
}

/** Options of `createPolicy`. */
export interface PolicyOptions<T = unknown> extends CommonOptions<T>, SharedOptions {}

/** A policy's checked options, with its controls made into factories. */
export type PolicySettings = Settings &
  Omit<SharedOptions, 'budget' | 'breaker'> & {
    readonly budget: BudgetFactory;
    readonly breaker: BreakerFactory;
    readonly asGiven: SharedOptions;
  };

const aControl: Rule = (value) => !/boolean|object|function/.test(typeof value) && 'false, options or a factory';

const SHARED_RULES: Rules<SharedOptions> = {
  budget: aControl,
  breaker: aControl,
  fleet: (value) => !(value as Fleet | null)?.flush && 'a redisFleet()',
};

/** One key on every call would make a server replay the first call's answer to all the others. */
export const perCallOnly: Rule = () => 'set for each call';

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

export function policySettings(options: object | undefined, ownRules?: Readonly<Record<string, Rule>>): PolicySettings {
  const rules = { ...CALL_RULES, ...SHARED_RULES, ...ownRules, idempotencyKey: perCallOnly };
  const settings = withOptions<Settings & SharedOptions>(DEFAULTS, options, rules);
  return {
    ...settings,
    asGiven: settings,
    isTimed: typeof settings.breaker === 'function',
    budget: factoryFor(settings.budget, noBudget, tokenBudget),
    breaker: factoryFor(settings.breaker, noBreaker, outageBreaker),
  };
}
