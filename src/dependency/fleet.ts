import type { BreakerOptions } from '../control/breaker.js';
import type { Budget, BudgetOptions, Outcome } from '../control/budget.js';
import type { Circuit, Pass } from '../control/circuit.js';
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
  readonly circuit: Circuit;
  /** Something that calls may be waiting for has changed. */
  onChange(): void;
}

/** A fleet, as one of its dependencies sees it. */
export interface Membership {
  /** Catches up with the fleet. It is called once the dependency is ready to hear of changes. */
  start(): void;
  /** The budget to use in place of `local`. */
  share(local: Budget): Budget;
  onCall(): void;
  onOutcome(outcome: Outcome, pass: Pass, route: string | undefined): void;
  /** Whether a probe that is due may go. In an outage that they all see, the members take turns. */
  mayProbe(): boolean;
  /** How long a call should wait to hear whether it is this member's turn to probe. 0 if it has not asked. */
  turnDueInMs(): number;
  order(order: 'isolate' | 'reset'): void;
}
