import type { BreakerOptions } from '../control/breaker.js';
import type { Budget, BudgetOptions, Outcome } from '../control/budget.js';
import type { Circuit, LocalCircuit, Pass } from '../control/circuit.js';
import type { Listener } from '../control/observe.js';
import type { Clock } from '../control/system.js';
import type { DependencyEvent } from './stats.js';

/** State shared between processes, made by `redisFleet`. */
export interface Fleet {
  /** @internal */
  join(host: FleetHost): Membership;
  /** Sends what is still batched, and says whether Redis took it. Await it before a short-lived process exits. */
  flush(): Promise<boolean>;
}

/** A dependency, as its fleet sees it. */
export interface FleetHost extends Listener<DependencyEvent> {
  readonly origin: string | undefined;
  readonly clock: Clock;
  readonly budget: boolean | BudgetOptions | object | undefined;
  readonly breaker: boolean | BreakerOptions | object | undefined;
  readonly circuit: LocalCircuit;
  /** Something that calls may be waiting for has changed. */
  onChange(): void;
}

/** A fleet, as one of its dependencies sees it. */
export interface Membership {
  /** The fleet's circuit, while it stands in front of the dependency's own. */
  readonly circuit: Circuit | undefined;
  /** Catches up with the fleet. It is called once the dependency is ready to hear of changes. */
  start(): void;
  /** The budget to use in place of `local`. */
  share(local: Budget): Budget;
  /** Asks for the fleet's probe if one is due, and says whether that answer is still to come. */
  askForProbe(): boolean;
  onCall(): void;
  onOutcome(outcome: Outcome, pass: Pass, path: string | undefined): void;
  onGiveUp(reason: string): void;
  order(order: 'isolate' | 'reset'): void;
}
