import { aFunction, check, fail, withOptions } from '../control/check.js';
import type { CircuitState } from '../control/circuit.js';
import { Dependency } from '../dependency/dependency.js';
import { Partitions } from '../dependency/partitions.js';
import type { PolicyStats } from '../dependency/stats.js';
import { runCall } from './loop.js';
import { OperationTransport } from './operation.js';
import type { CommonOptions, Operation, RetryOptions } from './options.js';
import { type PolicyOptions, perCallOnly, policySettings, type RunOptions } from './policy-options.js';
import { wrap } from './wrap.js';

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
  /** Gives a function with the same name, arguments, `this` and result, whose every call goes through the policy. */
  wrap<This, Args extends unknown[], Result, Own = Substitute>(
    fn: (this: This, ...args: Args) => Result,
    options?: Omit<RunOptions<Awaited<Result>, Own>, 'idempotencyKey'>,
  ): (this: This, ...args: Args) => Promise<Awaited<Result> | NoInfer<Own>>;
}

/** Its methods work detached. `find` is asked at each use, since an origin's state may be dropped and made again. */
export class Controls implements PolicyControls {
  readonly #find: () => Dependency;
  readonly stats = (): PolicyStats => this.#find().stats();
  readonly isolate = (): void => this.#find().isolate();
  readonly reset = (): void => this.#find().reset();

  constructor(find: () => Dependency) {
    this.#find = find;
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
  const { calls, callRules, dependency: shared } = policySettings(options);
  const dependency = new Dependency(shared);
  const desk = new Partitions().deskOf(dependency);

  return Object.assign(new Controls(() => dependency), {
    run(operation: Operation<unknown>, overrides?: RetryOptions) {
      check('the operation', operation, aFunction);
      const settings = withOptions(calls, overrides, callRules);
      return runCall(settings, new OperationTransport(operation, settings), desk);
    },
    wrap(fn: (...args: unknown[]) => unknown, overrides?: CommonOptions) {
      if (shared.targets) fail('wrap cannot pass a target on: use run');
      const settings = withOptions(calls, overrides, { ...callRules, idempotencyKey: perCallOnly });
      return wrap(fn, settings, (transport) => runCall(settings, transport, desk));
    },
  }) as Policy<Substitute, Target>;
}
