import type { Budget } from '../control/budget.js';
import { type Circuit, type CircuitState, createCircuit, type LocalCircuit } from '../control/circuit.js';
import { emit } from '../control/observe.js';
import { Allowance } from './allowance.js';
import type { Caller, Evidence } from './caller.js';
import type { Membership } from './fleet.js';
import { Hedging } from './hedging.js';
import { Limiter } from './limiter.js';
import type { DependencySettings } from './options.js';
import type { Permit, Replica } from './permit.js';
import type { Counts, PolicyStats } from './stats.js';
import { Targets } from './targets.js';
import { WaitQueue } from './wait-queue.js';

const REFUSALS_PER_YIELD = 100;

/** What the calls to one dependency share: its budget, its circuits, its limiter and their queues. */
export class Dependency {
  readonly settings: DependencySettings;
  readonly allowance: Allowance;
  readonly limiter: Limiter | undefined;
  readonly targets: Targets | undefined;
  readonly hedging: Hedging | undefined;
  readonly fleet: Membership | undefined;
  /** First attempts that wait for a probe's verdict. */
  readonly probeQueue = new WaitQueue();
  readonly #circuit: LocalCircuit;
  readonly #ownCircuits: Circuit[];
  readonly #queues: WaitQueue[];
  readonly #counts: Counts = { calls: 0, successes: 0, failures: 0, refused: 0, attempts: 0, retries: 0, hedges: 0 };
  /** Whether anything needs to know when an attempt began. Reading the clock is a quarter of a plain call's cost. */
  readonly #isTimed: boolean;
  #commonPermit: Permit | undefined;
  #openings = 0;
  #turnedAway = 0;
  #announced: CircuitState = 'closed';
  #lastFailure: unknown;

  constructor(settings: DependencySettings, origin?: string) {
    const { name, onEvent, clock, asGiven } = settings;
    const onChange = (): void => this.#onChange();
    this.settings = settings;
    this.#circuit = createCircuit(settings.breaker, settings, onChange);
    this.#ownCircuits = [this.#circuit];
    this.fleet = settings.fleet?.join({
      budget: asGiven.budget,
      breaker: asGiven.breaker,
      name,
      onEvent,
      clock,
      origin,
      circuit: this.#circuit,
      onChange,
    });
    this.allowance = new Allowance(this.#newBudget());
    this.targets = settings.targets && new Targets(settings, onChange);
    this.hedging = settings.hedge && new Hedging(settings.hedge);
    this.limiter = settings.maxConcurrent || settings.throttle ? new Limiter(settings) : undefined;
    this.#queues = [this.allowance.queue, this.probeQueue];
    if (this.limiter) this.#queues.push(this.limiter.retries, this.limiter.firsts);
    this.#isTimed = typeof asGiven.breaker === 'function' || !!this.limiter;
    this.fleet?.start();
    emit(settings, { type: 'created', protocol: settings.protocol, stats: this.stats });
  }

  /** With targets, that of the healthiest. */
  get state(): CircuitState {
    const phases = this.#circuits().map(({ phase }) => phase);
    return (['closed', 'half-open'] as const).find((phase) => phases.includes(phase)) ?? 'open';
  }

  get isIsolated(): boolean {
    return this.#circuit.probeAt === Infinity;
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
    const targets = this.targets?.refresh().map(({ target, phase, inFlight }) => ({ target, state: phase, inFlight }));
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
    return !!this.#circuits()[0]?.mayRefuse();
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
    this.fleet?.onCall();
    this.allowance.budget.onCall();
  }

  /** While nothing tells one first attempt from another, they all share a permit. Otherwise it is `undefined`. */
  get commonPermit(): Permit | undefined {
    return this.fleet?.circuit ? undefined : this.#commonPermit;
  }

  /** Takes an attempt through a circuit, and gives it a place. Only a call's first attempt may be a probe. */
  enter(caller: Caller, kind: Permit['kind'], replica: Replica | undefined): Permit | undefined {
    const circuits = this.#circuits();
    const circuit = replica && circuits.includes(replica) ? replica : circuits[0];
    if (!circuit || (kind !== 'first' && circuit.blocks(caller.endpoint))) return;
    const stamp = circuit.admit(caller.endpoint);
    if (!stamp) return;
    const startedAt = this.#isTimed ? this.settings.clock.now() : 0;
    const permit: Permit = { type: 'permit', kind, circuit, replica, stamp, isRetry: kind === 'retry', startedAt };
    this.limiter?.occupy(permit, caller);
    if (replica) replica.inFlight++;
    else if (kind === 'first' && !this.#isTimed && circuit === this.#circuit && circuit.phase === 'closed')
      this.#commonPermit = permit;
    return permit;
  }

  /** Takes back a permit, and learns from what its attempt showed. */
  settle(permit: Permit, caller: Caller, evidence: Evidence): void {
    const { outcome } = evidence;
    const blamedPath = evidence.isUnreachable ? undefined : caller.endpoint;
    this.#counts.attempts++;
    if (permit.kind === 'hedge') this.#counts.hedges++;
    else if (permit.kind !== 'first') this.#counts.retries++;
    if (outcome === 'failure') this.#lastFailure = evidence.cause;
    this.fleet?.onOutcome(outcome, permit, blamedPath);
    this.allowance.record(outcome, permit.isRetry, caller.attempts >= caller.maxAttempts);
    if (permit.replica) this.targets?.vacate(permit.replica, evidence.verdict, caller.maxRetryAfterMs);
    this.limiter?.vacate(permit, evidence);
    permit.circuit.report(permit, outcome, blamedPath);
    if (this.allowance.queue.size || this.probeQueue.size || this.limiter) this.wakeHeads();
  }

  countEnding(ending: 'success' | 'failure' | 'refusal'): void {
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
    this.#commonPermit = undefined;
    this.allowance.budget = this.#newBudget();
    this.limiter?.reset();
    for (const circuit of [...(this.targets?.replicas ?? []), this.#circuit]) circuit.close();
    this.fleet?.order('reset');
    this.wakeHeads();
  }

  #newBudget(): Budget {
    const local = this.settings.budget(this.settings);
    return this.fleet?.share(local) ?? local;
  }

  /** The circuits through any of which an attempt may pass. With targets, the dependency's own serves only to isolate. */
  #circuits(): Circuit[] {
    if (this.fleet?.circuit) return [this.fleet.circuit];
    return this.targets && this.#circuit.phase === 'closed' ? this.targets.replicas : this.#ownCircuits;
  }

  /** Several circuits may report here, and listeners hear of the state that calls meet. */
  #onChange(): void {
    const { state } = this;
    this.#commonPermit = undefined;
    this.wakeHeads();
    if (state === this.#announced) return;
    this.#announced = state;
    if (state === 'open') this.#openings++;
    for (const queue of this.#queues) queue.wakeAll();
    emit(this.settings, { type: 'state', state });
  }
}
