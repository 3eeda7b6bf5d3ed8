import { aBoolean, aFunction, type Rule, type Rules, withOptions } from '../control/check.js';
import {
  type DependencySettings,
  dependencySettings,
  SHARED_RULES,
  type SharedOptions,
} from '../dependency/options.js';
import { aPartition } from '../dependency/partitions.js';
import {
  CALL_RULES,
  type CommonOptions,
  DEFAULTS,
  type Fallback,
  type RetryOptions,
  type Settings,
} from './options.js';

/** What a policy and each of its calls take, and `retry` does not. */
export interface FallbackOption<Substitute> {
  /** Answers for an unavailable dependency. Never after an abort, a permanent failure or an effect's unknown outcome. */
  fallback?: Fallback<Substitute>;
}

/** What a policy and each of its calls take, to keep callers apart. */
export interface PartitionOption<Partition = string> {
  /** Gives the call a budget, a breaker and a throttle of its own: a tenant's, a shard's, a token's. Default none. */
  partition?: Partition;
}

/** Options of one of a policy's calls. */
export interface RunOptions<T = unknown, Substitute = T, Partition = string>
  extends RetryOptions<T>,
    FallbackOption<Substitute>,
    PartitionOption<Partition> {
  /** False keeps this call from being hedged. True lets an HTTP write be, if it is safe to repeat. */
  hedge?: boolean;
}

/** Options of `createPolicy`. */
export interface PolicyOptions<T = unknown, Substitute = T, Target = unknown, Partition = string>
  extends CommonOptions<T>,
    PartitionOption<Partition>,
    FallbackOption<Substitute>,
    SharedOptions<Target> {}

/** One key on every call would make a server replay the first call's answer to all the others. */
export const perCallOnly: Rule = () => 'set for each call';

const RUN_RULES = /* @__PURE__ */ Object.assign({ fallback: aFunction, partition: aPartition }, CALL_RULES);
const HEDGING_RULES = /* @__PURE__ */ Object.assign({ hedge: aBoolean }, RUN_RULES);
const UNHEDGED_RULES = /* @__PURE__ */ Object.assign(
  { hedge: (value: unknown) => value !== false && 'set on the policy too' },
  RUN_RULES,
);
const POLICY_RULES = /* @__PURE__ */ Object.assign({}, RUN_RULES, SHARED_RULES, { idempotencyKey: perCallOnly });

/** A policy's checked options. */
export interface PolicySettings {
  /** What each call starts from. */
  readonly calls: Settings;
  /** The rules for the options of one call. */
  readonly callRules: Rules<RunOptions>;
  readonly dependency: DependencySettings;
}

/** `ownRules` check the options that only one kind of client takes. */
export function policySettings(options: object | undefined, ownRules?: Readonly<Record<string, Rule>>): PolicySettings {
  const rules = ownRules ? { ...POLICY_RULES, ...ownRules } : POLICY_RULES;
  const checked = withOptions<Omit<Settings, 'hedge'> & SharedOptions>(DEFAULTS, options ?? {}, rules);
  const dependency = dependencySettings(checked);
  return {
    calls: Object.assign(checked, { hedge: undefined, signal: undefined, policySignal: checked.signal }),
    callRules: dependency.hedge ? HEDGING_RULES : UNHEDGED_RULES,
    dependency,
  };
}
