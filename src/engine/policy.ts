import { aFunction, check, fail, withOptions } from '../control/check.js';
import type { CircuitState } from '../control/circuit.js';
import { Call } from './call.js';
import { runWithFallback } from './fallback.js';
import { type Guard, guardFor } from './guard.js';
import type { CommonOptions, Operation, RetryOptions, Settings } from './options.js';
import { callRules, type PolicyOptions, perCallOnly, policySettings, type RunOptions } from './policy-options.js';
import type { PolicyStats } from './stats.js';

/** Shows and steers the state that a dependency's calls share. */
export interface PolicyControls {
  readonly state: CircuitState;
  stats(): PolicyStats;
  /** Opens the circuit and holds it open, with no probes, until `reset`. */
  isolate(): void;
  /** Closes the circuit and refills the budget. */
  reset(): void;
}

/** Calls one dependency, under one budget and one breaker. `Substitute` is what its `fallback` gives. */
export interface Policy<Substitute = never, Target = unknown> extends PolicyControls {
  /** Calls `operation`, which must be safe to repeat unless `idempotent` is false. */
  run<T, Own = Substitute>(
    operation: Operation<T, Target>,
    options?: RunOptions<NoInfer<T>, Own>,
  ): Promise<T | NoInfer<Own>>;
  /** Gives a function with the same arguments, `this` and result, whose every call goes through the policy. */
  wrap<This, Args extends unknown[], Result, Own = Substitute>(
    fn: (this: This, ...args: Args) => Result,
    options?: Omit<RunOptions<Awaited<Result>, Own>, 'idempotencyKey'>,
  ): (this: This, ...args: Args) => Promise<Awaited<Result> | NoInfer<Own>>;
}

/** Its methods work detached. `guard` is asked at each use, since an origin's state may be dropped and made again. */
export class Controls implements PolicyControls {
  readonly #guard: () => Guard;
  readonly stats = (): PolicyStats => this.#guard().stats();
  readonly isolate = (): void => this.#guard().isolate();
  readonly reset = (): void => this.#guard().reset();

  constructor(guard: () => Guard) {
    this.#guard = guard;
  }

  get state(): CircuitState {
    return this.stats().state;
  }
}

/** Makes a policy. Keep one for each dependency, for the life of the process. */
// biome-ignore lint/suspicious/noExplicitAny: a policy's hooks see the results of all its calls
export function createPolicy<Value = any, Substitute = never, Target = unknown>(
  options?: PolicyOptions<Value, Substitute, Target>,
): Policy<Substitute, Target> {
  const settings = policySettings(options);
  const guard = guardFor(settings);
  const rules = callRules(settings);
  const run = (operation: Operation<unknown>, callSettings: Settings): Promise<unknown> =>
    runWithFallback(new Call(callSettings, operation, guard));

  return Object.assign(new Controls(() => guard), {
    run(operation: Operation<unknown>, overrides?: RetryOptions) {
      check('the operation', operation, aFunction);
      return run(operation, withOptions(settings, overrides, rules));
    },
    wrap(fn: (...args: unknown[]) => unknown, overrides?: CommonOptions) {
      check('the operation', fn, aFunction);
      if (settings.targets) fail('wrap cannot pass a target on: use run');
      const wrapSettings = withOptions(settings, overrides, { ...rules, idempotencyKey: perCallOnly });
      return function (this: unknown, ...args: unknown[]) {
        return run(() => fn.apply(this, args), wrapSettings);
      };
    },
  }) as Policy<Substitute, Target>;
}
