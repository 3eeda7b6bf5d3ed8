import { type Budget, type Outcome, TokenBudget } from '../control/budget.js';
import type { Pass } from '../control/circuit.js';
import { emit } from '../control/observe.js';
import type { FleetHost, Membership } from '../dependency/fleet.js';
import { CALL_PATIENCE_MS, type Follower, type Group } from './group.js';
import type { Order } from './script.js';
import { SharedBreaker } from './shared-breaker.js';
import { SharedBudget } from './shared-budget.js';

const optionsIn = (option: unknown): object => (typeof option === 'object' && option) || {};

/** Joins a dependency to its group: reports what it sees, follows operators' orders, and shares its budget and breaker. */
export class FleetMember implements Membership, Follower {
  readonly #host: FleetHost;
  readonly #group: Group;
  /** Only the default breaker can judge the fleet's evidence. */
  readonly #breaker: SharedBreaker | undefined;
  #wasOffline = false;
  #wasIsolated = false;
  #resetAt: number | undefined;

  constructor(host: FleetHost, group: Group) {
    const { breaker } = host;
    this.#host = host;
    this.#group = group;
    if (breaker !== false && typeof breaker !== 'function')
      this.#breaker = new SharedBreaker(host, group, optionsIn(breaker));
  }

  start(): void {
    this.#group.add(this);
    this.onGroupChange();
  }

  onGroupChange(): void {
    const { offline, evidence, isIsolated } = this.#group;
    this.#followOrders();
    if (evidence && !offline && !isIsolated) this.#breaker?.follow(evidence);
    if (!!offline === this.#wasOffline) return;
    this.#wasOffline = !!offline;
    emit(this.#host, { type: 'fleet', state: offline ? 'local' : 'shared', error: offline?.error });
    this.#host.onChange();
  }

  share(local: Budget): Budget {
    const { budget, onChange } = this.#host;
    return local instanceof TokenBudget ? new SharedBudget(this.#group, local, optionsIn(budget), onChange) : local;
  }

  onCall(): void {
    this.#group.wake();
  }

  onOutcome(outcome: Outcome, pass: Pass, route: string | undefined): void {
    const { batch } = this.#group;
    this.#group.wake();
    if (outcome === 'success') {
      batch.hadSuccess = true;
      if (!pass.isRetry) batch.successes++;
      if (batch.failures) Object.assign(batch, { failures: 0, routes: [] });
    }
    this.#breaker?.record(outcome, pass, route);
  }

  mayProbe(): boolean {
    return this.#breaker?.mayProbe() ?? true;
  }

  turnDueInMs(): number {
    return this.#breaker?.isAwaitingTurn ? CALL_PATIENCE_MS : 0;
  }

  order(order: Order): void {
    this.#wasIsolated = order === 'isolate';
    this.#group.order(order);
  }

  /** An isolation is copied into the circuit, so that it holds while Redis is away. */
  #followOrders(): void {
    const { circuit } = this.#host;
    const { isIsolated, evidence } = this.#group;
    const wasIsolated = this.#wasIsolated;
    const hasBeenReset = (evidence?.resetAt ?? 0) > (this.#resetAt ?? Infinity);
    this.#wasIsolated = isIsolated;
    this.#resetAt = evidence?.resetAt;
    if (isIsolated) {
      if (!wasIsolated) circuit.isolate();
    } else if ((wasIsolated || hasBeenReset) && circuit.phase !== 'closed') circuit.close();
  }
}
