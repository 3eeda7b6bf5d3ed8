import type { BreakerOptions } from '../control/breaker.js';
import type { BudgetFactory } from '../control/budget.js';
import type { Circuit } from '../control/circuit.js';
import type { Attempt } from '../engine/attempt.js';
import type { Call } from '../engine/call.js';
import { emit } from '../engine/events.js';
import type { Explanation, Reason } from '../engine/explain.js';
import { Guard } from '../engine/guard.js';
import { blamedPath, outcomeOf } from '../engine/outcome.js';
import type { PolicySettings } from '../engine/policy-options.js';
import type { Group, Member } from './group.js';
import { SharedBudget } from './shared-budget.js';
import { pathToken, SharedCircuit } from './shared-circuit.js';

const MOST_PATHS = 3;

/** Only the default budget and breaker can be kept in Redis. */
export const isShareable = (option: unknown): boolean => option !== false && typeof option !== 'function';

/** A guard that follows its fleet's state. Its own circuit still works, for faults that only this process sees. */
export class FleetGuard extends Guard implements Member {
  readonly #group: Group;
  readonly #shared: SharedCircuit;
  /** Set while the fleet's circuit stands in front of our own. */
  #front: Circuit[] | undefined;
  #seen: { state: string; term?: number; isLocal: boolean } = { state: 'closed', isLocal: false };

  constructor(settings: PolicySettings, group: Group) {
    const budget: BudgetFactory = (environment) =>
      new SharedBudget(group, settings.budget(environment), () => this.wakeNext());
    super(isShareable(settings.asGiven.budget) ? { ...settings, budget } : settings);
    this.#group = group;
    this.#shared = new SharedCircuit(group, settings.clock);
    group.add(this);
    this.onGroupChange();
  }

  onGroupChange(): void {
    const { answer, outage } = this.#group;
    const before = this.#seen;
    const state = answer?.state ?? before.state;
    const isLocal = !!outage;
    if (state === before.state && isLocal === before.isLocal && answer?.term === before.term) return;
    this.#seen = { state, term: answer?.term, isLocal };
    this.#front = state === 'closed' || isLocal ? undefined : [this.#shared];
    if (isLocal !== before.isLocal)
      emit(this.settings, { type: 'fleet', state: isLocal ? 'local' : 'shared', error: outage?.error });
    // Isolation is copied, so that it holds while Redis is away.
    if (state === 'isolated') this.circuit.isolate();
    else if (state !== before.state && (state === 'closed' || before.state === 'isolated')) this.circuit.close();
    this.onStateChange();
    this.wakeNext();
  }

  override circuitsFor(): Circuit[] {
    return this.#front ?? super.circuitsFor();
  }

  override begin(call: Call): void {
    this.#group.batch.calls++;
    this.#group.onActivity?.();
    super.begin(call);
  }

  override admitsAtOnce(attempt: Attempt): boolean {
    const isAdmitted = super.admitsAtOnce(attempt);
    if (!isAdmitted && this.#front) this.#shared.askForProbe()?.then(() => this.wakeNext());
    return isAdmitted;
  }

  override async admit(attempt: Attempt): Promise<Reason | undefined> {
    const asking = this.#front && !attempt.call.attempts && !attempt.circuit && this.#shared.askForProbe();
    if (asking) {
      await asking;
      if (this.admitsAtOnce(attempt)) return;
    }
    return super.admit(attempt);
  }

  override report(attempt: Attempt): void {
    const { batch } = this.#group;
    const outcome = outcomeOf(attempt);
    if (outcome === 'success') {
      batch.hadSuccess = true;
      if (batch.failures) Object.assign(batch, { failures: 0, paths: [] });
    } else if (outcome === 'failure' && !attempt.isRetry && !attempt.probe) {
      const path = pathToken(blamedPath(attempt));
      batch.failures++;
      if (batch.paths.length < MOST_PATHS && !batch.paths.includes(path)) batch.paths.push(path);
      this.#shared.noteFailure();
    }
    super.report(attempt);
  }

  override finish(call: Call, explanation: Explanation | undefined): void {
    super.finish(call, explanation);
    const openOn: readonly string[] | undefined =
      explanation && (this.settings.asGiven.breaker as BreakerOptions | undefined)?.openOn;
    if (openOn?.includes(explanation?.reason as string) && !this.#front) this.#group.sync('open');
  }

  override isolate(): void {
    this.#group.order('isolate');
    super.isolate();
    this.onGroupChange();
  }

  override reset(): void {
    this.#group.order('reset');
    super.reset();
    this.onGroupChange();
  }
}
