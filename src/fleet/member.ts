import type { BreakerOptions } from '../control/breaker.js';
import type { Budget, Outcome } from '../control/budget.js';
import type { Circuit, Pass } from '../control/circuit.js';
import { emit } from '../control/observe.js';
import type { FleetHost, Membership } from '../dependency/fleet.js';
import type { Group, Member } from './group.js';
import { SharedBudget } from './shared-budget.js';
import { pathToken, SharedCircuit } from './shared-circuit.js';

const MOST_PATHS = 3;

/** Only the default budget and breaker can be kept in Redis. */
export const isShareable = (option: unknown): boolean => option !== false && typeof option !== 'function';

/** Makes a dependency follow its fleet's state. Its own circuit still works, for faults that only this process sees. */
export class FleetMember implements Membership, Member {
  circuit: Circuit | undefined;
  readonly #host: FleetHost;
  readonly #group: Group;
  readonly #shared: SharedCircuit;
  #seen: { state: string; term?: number; isLocal: boolean } = { state: 'closed', isLocal: false };

  constructor(host: FleetHost, group: Group) {
    this.#host = host;
    this.#group = group;
    this.#shared = new SharedCircuit(group, host.clock);
  }

  start(): void {
    this.#group.add(this);
    this.onGroupChange();
  }

  onGroupChange(): void {
    const host = this.#host;
    const { answer, outage } = this.#group;
    const before = this.#seen;
    const state = answer?.state ?? before.state;
    const isLocal = !!outage;
    if (state === before.state && isLocal === before.isLocal && answer?.term === before.term) return;
    this.#seen = { state, term: answer?.term, isLocal };
    this.circuit = state === 'closed' || isLocal ? undefined : this.#shared;
    if (isLocal !== before.isLocal)
      emit(host, { type: 'fleet', state: isLocal ? 'local' : 'shared', error: outage?.error });
    // Isolation is copied, so that it holds while Redis is away.
    if (state === 'isolated') host.circuit.isolate();
    else if (state !== before.state && (state === 'closed' || before.state === 'isolated')) host.circuit.close();
    host.onChange();
  }

  share(local: Budget): Budget {
    return isShareable(this.#host.budget) ? new SharedBudget(this.#group, local, this.#host.onChange) : local;
  }

  askForProbe(): boolean {
    return !!this.circuit && !!this.#shared.askForProbe()?.then(this.#host.onChange);
  }

  onCall(): void {
    this.#group.batch.calls++;
    this.#group.onActivity?.();
  }

  onOutcome(outcome: Outcome, { isRetry, stamp }: Pass, path: string | undefined): void {
    const { batch } = this.#group;
    if (outcome === 'success') {
      batch.hadSuccess = true;
      if (batch.failures) Object.assign(batch, { failures: 0, paths: [] });
    } else if (outcome === 'failure' && !isRetry && !stamp.probe) {
      const token = pathToken(path);
      batch.failures++;
      if (batch.paths.length < MOST_PATHS && !batch.paths.includes(token)) batch.paths.push(token);
      this.#shared.noteFailure();
    }
  }

  onGiveUp(reason: string): void {
    const openOn: readonly string[] | undefined = (this.#host.breaker as BreakerOptions | undefined)?.openOn;
    if (openOn?.includes(reason) && !this.circuit) this.#group.sync('open');
  }

  order(order: 'isolate' | 'reset'): void {
    this.#group.order(order);
    this.onGroupChange();
  }
}
