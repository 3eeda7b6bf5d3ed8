import { aFunction, check, withOptions } from '../control/check.js';
import type { CircuitState } from '../control/circuit.js';
import { Call } from './call.js';
import { type Guard, guardFor, type PolicyStats } from './guard.js';
import { runCall } from './loop.js';
import { CALL_RULES, type CommonOptions, type Operation, type RetryOptions, type Settings } from './options.js';
import { type PolicyOptions, perCallOnly, policySettings } from './policy-options.js';

/** Shows and steers the state that a dependency's calls share. */
export interface PolicyControls {
  readonly state: CircuitState;
  stats(): PolicyStats;
  /** Opens the circuit and holds it open, with no probes, until `reset`. */
  isolate(): void;
  /** Closes the circuit and refills the budget. */
  reset(): void;
}

/** Calls one dependency, under one budget and one breaker. */
export interface Policy extends PolicyControls {
  /** Calls `operation`, which must be safe to repeat unless `idempotent` is false. */
  run<T>(operation: Operation<T>, options?: RetryOptions<NoInfer<T>>): Promise<T>;
  /** Gives a function with the same arguments, `this` and result, whose every call goes through the policy. */
  wrap<This, Args extends unknown[], Result>(
    fn: (this: This, ...args: Args) => Result,
    options?: CommonOptions<Awaited<Result>>,
  ): (this: This, ...args: Args) => Promise<Awaited<Result>>;
}

/** `guard` is asked at each use, since an origin's state may be dropped and made again. */
export const controlsOf = (guard: () => Guard): PolicyControls => ({
  get state() {
    return guard().stats().state;
  },
  stats: () => guard().stats(),
  isolate: () => guard().isolate(),
  reset: () => guard().reset(),
});

/** Makes a policy. Keep one for each dependency, for the life of the process. */
// biome-ignore lint/suspicious/noExplicitAny: a policy's hooks see the results of all its calls
export function createPolicy<Value = any>(options?: PolicyOptions<Value>): Policy {
  const settings = policySettings(options);
  const guard = guardFor(settings);
  const run = (operation: Operation<unknown>, callSettings: Settings): Promise<unknown> =>
    runCall(new Call(callSettings, operation, guard));

  return Object.assign(
    controlsOf(() => guard),
    {
      run(operation: Operation<unknown>, overrides?: RetryOptions) {
        check('the operation', operation, aFunction);
        return run(operation, withOptions(settings, overrides, CALL_RULES));
      },
      wrap(fn: (...args: unknown[]) => unknown, overrides?: CommonOptions) {
        check('the operation', fn, aFunction);
        const wrapSettings = withOptions(settings, overrides, { ...CALL_RULES, idempotencyKey: perCallOnly });
        return function (this: unknown, ...args: unknown[]) {
          return run(() => fn.apply(this, args), wrapSettings);
        };
      },
    },
  ) as Policy;
}
