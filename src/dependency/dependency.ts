import type { Budget } from '../control/budget.js';
import { Circuit, type CircuitState } from '../control/circuit.js';
import { emit } from '../control/observe.js';
import { TrackRecord } from '../control/track-record.js';
import { Allowance } from './allowance.js';
import type { Caller, Evidence } from './caller.js';
import type { Membership } from './fleet.js';
import { Hedging } from './hedging.js';
import { Limiter } from './limiter.js';
import type { DependencySettings } from './options.js';
import type { Permit, Replica } from './permit.js';
import { Places } from './places.js';
import { Rescue } from './rescue.js';
import type { Counts, PolicyStats } from './stats.js';
import { Targets } from './targets.js';
import { WaitQueue } from './wait-queue.js';

const REFUSALS_PER_YIELD = 100;
/** A pool's backlog runs out before so many refusals in a row, and a loop does not. */
const OVERFLOWS_OF_A_LOOP = 250;

let generations = 0;

/** What the calls to one dependency, or to one partition of it, share: its budget, its circuits, its limiter and their queues. */
export class Dependency {
  readonly settings: DependencySettings;
  readonly record: TrackRecord;
  readonly allowance: Allowance;
  readonly limiter: Limiter | undefined;
  readonly targets: Targets | undefined;
  readonly hedging: Hedging | undefined;
  readonly rescue: Rescue;
  readonly fleet: Membership | undefined;
  /** First attempts that wait for a probe's verdict. */
  readonly probeQueue = new WaitQueue();
  /** Set for a partition, which shares the whole's counts, places and isolation. */
  readonly #whole: Dependency | undefined;
  readonly #circuit: Circuit;
  readonly #ownCircuits: Circuit[];
  readonly #places: Places | undefined;
  readonly #queues: WaitQueue[];
  readonly #counts: Counts;
  /** Whether something needs to know when every attempt began. */
  readonly #isAlwaysTimed: boolean;
  #generation = ++generations;
  #commonPermit: Permit | undefined;
  #openings = 0;
  #turnedAway = 0;
  /** Callers in a row that were refused for want of room to wait. Once past `OVERFLOWS_OF_A_LOOP`, only closing resets it. */
  #overflows = 0;
  #announced: CircuitState = 'closed';
  #lastFailure: unknown;

  constructor(settings: DependencySettings, origin?: string, whole?: Dependency) {
    const { name, onEvent, clock, asGiven, maxConcurrent } = settings;
    const onChange = (): void => this.#onChange();
    this.settings = settings;
    this.record = new TrackRecord(clock);
    this.#whole = whole;
    this.#counts = whole
      ? whole.#counts
      : { calls: 0, successes: 0, failures: 0, refused: 0, attempts: 0, retries: 0, hedges: 0 };
    this.#circuit = new Circuit(settings.breaker, settings, this.record, onChange);
    this.#ownCircuits = [this.#circuit];
    const { budget, breaker } = asGiven;
    if (!whole)
      this.fleet = settings.fleet?.join({
        budget,
        breaker,
        name,
        onEvent,
        clock,
        origin,
        circuit: this.#circuit,
        onChange,
      });
    this.allowance = new Allowance(this.#newBudget());
    this.targets = settings.targets && new Targets(settings, onChange);
    this.hedging = whole ? whole.hedging : settings.hedge && new Hedging(settings.hedge);
    this.rescue = whole?.rescue ?? new Rescue(this.#circuit.routes);
    if (maxConcurrent) this.#places = whole ? whole.#places : new Places(maxConcurrent);
    if (maxConcurrent || settings.throttle) this.limiter = new Limiter(settings, this.#places);
    this.#queues = [this.allowance.queue, this.probeQueue];
    if (this.limiter) this.#queues.push(this.limiter.retries, this.limiter.firsts);
    this.#isAlwaysTimed = typeof breaker === 'function' || !!this.limiter;
    this.fleet?.start();
    if (!whole) emit(settings, { type: 'created', protocol: settings.protocol, stats: this.stats });
  }

  /** A number that no other dependency has, and that changes on `reset`. */
  get generation(): number {
    return this.#generation;
  }

  /** With targets, that of the healthiest. */
  get state(): CircuitState {
    const phases = this.#circuits().map(({ phase }) => phase);
    return (['closed', 'half-open'] as const).find((phase) => phases.includes(phase)) ?? 'open';
  }

  get isIsolated(): boolean {
    return this.#circuit.isIsolated;
  }

  /** How many times the circuit has opened, which a failed probe adds to. */
  get openings(): number {
    return this.#openings;
  }

  /** Why calls are being refused. */
  get lastFailure(): unknown {
    return this.targets?.listError ?? this.#lastFailure;
  }

  readonly stats = (): PolicyStats => {
    const targets = this.targets
      ?.refresh()
      .map(({ target, circuit, inFlight }) => ({ target, state: circuit.phase, inFlight }));
    return {
      state: this.state,
      ...this.#counts,
      tokens: this.allowance.budget.tokens,
      waiting: this.allowance.waiting + this.probeQueue.size + (this.limiter?.size ?? 0),
      targets,
    };
  };

  /** Whether every circuit refuses ordinary attempts at this endpoint. */
  blocks(endpoint: string | undefined): boolean {
    return this.#circuits().every((circuit) => circuit.blocks(endpoint));
  }

  /** Whether a call may be refused now, or is part of a loop that is racing through its work. */
  mayRefuseAtOnce(): boolean {
    const mayRefuse = !!this.#circuits()[0]?.mayRefuse();
    if (mayRefuse && this.#overflows <= OVERFLOWS_OF_A_LOOP) this.#overflows = 0;
    return mayRefuse;
  }

  /**
   * Whether one more racing caller may wait for the circuit. At first no more do than were in flight while all was well,
   * which leaves a pool its other workers. A loop with more workers than that shows itself by coming back for refusals.
   */
  mayHoldAnother(): boolean {
    return this.probeQueue.size < this.record.healthyCalls || ++this.#overflows > OVERFLOWS_OF_A_LOOP;
  }

  /** For how long a call that is not let through should wait for the probe that is under way. */
  verdictDueInMs(): number {
    return this.#circuits()[0]?.verdictDueInMs() ?? 0;
  }

  /** Counts a refusal, and says whether it is one of those that must wait for a timer. */
  isYieldDue(): boolean {
    return ++this.#turnedAway % REFUSALS_PER_YIELD === 0;
  }

  /** The time until the next probe, unless there will be none. */
  probeInMs(): number | undefined {
    const probeAt = this.#circuits().reduce((first, circuit) => Math.min(first, circuit.probeAt), Infinity);
    return probeAt < Infinity ? Math.max(0, Math.ceil(probeAt - this.settings.clock.now())) : undefined;
  }

  onCall(): void {
    this.#counts.calls++;
    this.record.beginCall();
    this.fleet?.onCall();
    this.allowance.budget.onCall();
  }

  /** While nothing tells one first attempt from another, they all share a permit. Otherwise it is `undefined`. */
  get commonPermit(): Permit | undefined {
    return this.record.wantsTiming || this.#whole?.isIsolated ? undefined : this.#commonPermit;
  }

  /** Takes an attempt through a circuit, and gives it a place. Only a call's first attempt may be a probe. */
  enter(caller: Caller, kind: Permit['kind'], replica: Replica | undefined): Permit | undefined {
    const circuits = this.#circuits();
    const circuit = replica && circuits.includes(replica.circuit) ? replica.circuit : circuits[0];
    if (!circuit || (kind !== 'first' && circuit.blocks(caller.endpoint))) return;
    if (this.fleet && circuit.blocks(caller.endpoint) && !this.fleet.mayProbe()) return;
    const stamp = circuit.admit(caller.endpoint);
    if (!stamp) return;
    const startedAt = this.settings.clock.now();
    const permit: Permit = { type: 'permit', kind, circuit, replica, stamp, isRetry: kind === 'retry', startedAt };
    this.limiter?.occupy(permit, caller, startedAt);
    if (replica) replica.inFlight++;
    else if (kind === 'first' && !this.#isAlwaysTimed && circuit.phase === 'closed')
      this.#commonPermit ??= { type: 'permit', kind, circuit, replica, stamp, isRetry: false, startedAt: undefined };
    return permit;
  }

  /** Takes back a permit, and learns from what its attempt showed. */
  settle(permit: Permit, caller: Caller, evidence: Evidence): void {
    const { outcome } = evidence;
    const { circuit, replica, isRetry, startedAt } = permit;
    const isUnreachable = !!evidence.isUnreachable;
    this.#counts.attempts++;
    if (permit.kind === 'hedge') this.#counts.hedges++;
    else if (permit.kind !== 'first') this.#counts.retries++;
    if (outcome === 'failure') this.#lastFailure = evidence.cause;
    this.fleet?.onOutcome(outcome, permit, isUnreachable ? undefined : caller.endpoint);
    if (replica) {
      this.targets?.vacate(replica, evidence.verdict, caller.maxRetryAfterMs);
      // A replica's circuit keeps a record of its own, and the budget reads that of them all.
      if (outcome === 'success') this.record.addSuccess(startedAt);
      else if (outcome !== 'ignored') this.record.addFailure(startedAt, outcome === 'failure' && !isRetry);
    }
    this.allowance.record(outcome, isRetry, caller.attempts >= caller.maxAttempts);
    this.limiter?.vacate(permit, evidence);
    circuit.report(permit, outcome, caller.endpoint, isUnreachable);
    if (this.allowance.queue.size) this.allowance.queue.wakeHead();
    if (this.probeQueue.size) this.probeQueue.wakeHead();
    if (this.limiter && this.settings.throttle) this.wakeHeads();
  }

  countEnding(ending: 'success' | 'failure' | 'refusal'): void {
    this.record.endCall();
    if (ending === 'success') this.#counts.successes++;
    else this.#counts.failures++;
    if (ending === 'refusal') this.#counts.refused++;
  }

  wakeHeads(): void {
    for (const queue of this.#queues) queue.wakeHead();
  }

  isolate(): void {
    this.#circuit.isolate();
    this.fleet?.order('isolate');
  }

  reset(): void {
    this.#generation = ++generations;
    this.#commonPermit = undefined;
    this.allowance.budget = this.#newBudget();
    this.limiter?.reset();
    for (const circuit of [...(this.targets?.circuits ?? []), this.#circuit]) circuit.close();
    this.fleet?.order('reset');
    this.wakeHeads();
  }

  #newBudget(): Budget {
    const local = this.settings.budget(this.settings, this.record);
    return this.fleet?.share(local) ?? local;
  }

  /** The circuits through any of which an attempt may pass. With targets, the dependency's own serves only to isolate. */
  #circuits(): Circuit[] {
    if (this.#whole?.isIsolated) return this.#whole.#ownCircuits;
    return this.targets && this.#circuit.phase === 'closed' ? this.targets.circuits : this.#ownCircuits;
  }

  /** Several circuits may report here, and listeners hear of the state that calls meet. */
  #onChange(): void {
    const { state } = this;
    this.#commonPermit = undefined;
    this.wakeHeads();
    if (state === this.#announced) return;
    this.#announced = state;
    if (state === 'open') this.#openings++;
    if (state === 'closed') this.#overflows = 0;
    for (const queue of this.#queues) queue.wakeAll();
    emit(this.settings, { type: this.#whole ? 'partition' : 'state', state });
  }
}
