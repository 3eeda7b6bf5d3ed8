import type { Outcome } from '../control/budget.js';
import { type Circuit, type CircuitState, createCircuit, type LocalCircuit } from '../control/circuit.js';
import { Allowance } from './allowance.js';
import type { Attempt } from './attempt.js';
import type { Call } from './call.js';
import { CircuitOpenError, OverloadError } from './errors.js';
import { emit } from './events.js';
import type { Explanation, Reason } from './explain.js';
import { createHedger, type Hedger } from './hedge.js';
import { Limiter } from './limiter.js';
import { blamedPath, outcomeOf } from './outcome.js';
import type { PolicySettings } from './policy-options.js';
import type { Counts, PolicyStats } from './stats.js';
import { Targets } from './targets.js';
import { WaitQueue } from './wait-queue.js';

/** A caller that is being refused too fast waits for a probe that is due within this time, and as long for its verdict. */
const PROBE_PATIENCE_MS = 2000;
/** A loop of refusals never leaves the microtask queue, so one in this many waits for a timer. */
const REFUSALS_PER_YIELD = 100;

export function guardFor(settings: PolicySettings, origin?: string): Guard {
  const guard = settings.fleet?.createGuard(settings, origin) ?? new Guard(settings);
  emit(settings, { type: 'created', protocol: settings.protocol, stats: guard.stats });
  return guard;
}

/** What the calls to one dependency share: its budget, its circuits, its limiter and their queues. */
export class Guard {
  declare readonly settings: PolicySettings;
  declare readonly circuit: LocalCircuit;
  declare readonly replicaSet: Targets | undefined;
  declare readonly hedger: Hedger | undefined;
  readonly #limiter: Limiter | undefined;
  readonly #circuits: Circuit[];
  readonly #allowance: Allowance;
  readonly #probeQueue = new WaitQueue();
  readonly #queues: WaitQueue[];
  readonly #counts: Counts = { calls: 0, successes: 0, failures: 0, refused: 0, attempts: 0, retries: 0, hedges: 0 };
  #openings = 0;
  #turnedAway = 0;
  #announced: CircuitState = 'closed';
  #lastFailure: unknown;

  constructor(settings: PolicySettings) {
    this.settings = settings;
    this.#allowance = new Allowance(settings.budget(settings));
    const onChange = (): void => this.onStateChange();
    this.circuit = createCircuit(settings.breaker, settings, onChange);
    this.#circuits = [this.circuit];
    this.replicaSet = settings.targets && new Targets(settings, onChange);
    this.hedger = settings.hedging && createHedger(this, settings.hedging);
    this.#limiter = settings.maxConcurrent || settings.throttle ? new Limiter(settings) : undefined;
    this.#queues = [this.#allowance.queue, this.#probeQueue, ...(this.#limiter?.queues ?? [])];
  }

  /** The circuits through any of which an attempt may pass. With targets, the policy's own serves only to isolate. */
  circuitsFor(): Circuit[] {
    return this.replicaSet && this.circuit.phase === 'closed' ? this.replicaSet.replicas : this.#circuits;
  }

  begin(call: Call): void {
    const { signal, isTimed } = this.settings;
    if (isTimed) call.startedAt ||= call.settings.clock.now();
    if (signal) call.signals = [...call.signals, signal];
    this.#counts.calls++;
    this.#allowance.budget.onCall();
  }

  /** Admits a first attempt that can skip the loop. */
  startsAtOnce(attempt: Attempt): boolean {
    return this.admitsAtOnce(attempt) && !this.hedger;
  }

  /** Lets an attempt through if it need not wait. */
  admitsAtOnce(attempt: Attempt): boolean {
    return !(this.#limiter?.size || this.#limiter?.dueInMs()) && this.#enter(attempt);
  }

  /** A hedge never waits, and never goes to a dependency that is in trouble. */
  admitsHedge(attempt: Attempt): boolean {
    attempt.isHedge = true;
    return this.#state() === 'closed' && (this.#allowance.budget.tokens ?? 1) >= 1 && this.admitsAtOnce(attempt);
  }

  /** Waits until the attempt may go, or gives the reason for which it may not. */
  async admit(attempt: Attempt): Promise<Reason | undefined> {
    const { call } = attempt;
    let reason: Reason | undefined;
    attempt.isRetry = !!call.attempts && !this.#limiter?.wasThrottled(call.last);
    if (attempt.isRetry) reason = await this.#allowance.awaitToken(call, () => this.blocks(call));
    else if (!call.attempts && !attempt.circuit && this.blocks(call)) reason = await this.#awaitProbe(attempt);
    if (!reason && !attempt.circuit && !this.admitsAtOnce(attempt)) {
      reason = await (this.#limiter?.awaitTurn(
        call,
        () => this.blocks(call),
        () => this.#enter(attempt),
      ) ?? 'circuit-open');
    }
    if (reason && !call.attempts && ++this.#turnedAway % REFUSALS_PER_YIELD === 0) await call.sleepFor(0);
    return reason;
  }

  blocks(call: Call): boolean {
    return this.circuitsFor().every((circuit) => circuit.blocks(call.endpoint));
  }

  canFailOver(attempt: Attempt): boolean {
    return !!this.replicaSet?.canFailOver(attempt);
  }

  askBudget(call: Call): true | 'budget' | number {
    // The pace bounds such a retry already, and its turn may come later than a token may be waited for.
    return !!this.#limiter?.wasThrottled(call.last) || this.#allowance.ask(call, false);
  }

  report(attempt: Attempt): void {
    const outcome = outcomeOf(attempt);
    this.#counts.attempts++;
    if (attempt.ordinal > 1) this.#counts[attempt.isHedge ? 'hedges' : 'retries']++;
    if (outcome === 'failure') this.#lastFailure = attempt.call.errorOptions().cause;
    this.#allowance.report(attempt, outcome);
    this.#leave(attempt, outcome);
    this.wakeNext();
  }

  /** Counts the call, and takes back what it did not use. */
  finish(call: Call, explanation: { -readonly [Name in keyof Explanation]: Explanation[Name] } | undefined): void {
    if (!explanation) return void this.#counts.successes++;
    const { admitted, last } = call;
    this.#counts.failures++;
    call.explanation = explanation;
    this.#allowance.finish(call);
    if (admitted && !admitted.ordinal) this.#leave(admitted, 'ignored');
    last?.circuit?.giveUp(last, explanation.reason);
    if (explanation.reason === 'circuit-open') explanation.retryAfterMs = this.dueInMs();
    if (explanation.reason === 'retry-after') explanation.retryAfterMs ??= this.#limiter?.dueInMs();
    this.wakeNext();
  }

  /** The error for a call that was turned away before its first attempt. */
  refusal(call: Call, reason: Reason | undefined): Error | undefined {
    if (reason === 'deadline') return;
    this.#counts.refused++;
    const options = { policy: call.settings.name, cause: this.replicaSet?.listError ?? this.#lastFailure };
    if (reason === 'circuit-open') return new CircuitOpenError(this.dueInMs(), options);
    return new OverloadError(options, reason === 'overload' ? undefined : 'the server has asked for a long pause');
  }

  isolate(): void {
    this.circuit.isolate();
  }

  reset(): void {
    this.#allowance.budget = this.settings.budget(this.settings);
    this.#limiter?.reset();
    for (const circuit of [...(this.replicaSet?.replicas ?? []), this.circuit]) circuit.close();
    this.wakeNext();
  }

  readonly stats = (): PolicyStats => {
    const targets = this.replicaSet
      ?.refresh()
      .map(({ target, phase, inFlight }) => ({ target, state: phase, inFlight }));
    return {
      state: this.#state(),
      ...this.#counts,
      tokens: this.#allowance.budget.tokens,
      waiting: this.#allowance.waiting + this.#probeQueue.size + (this.#limiter?.size ?? 0),
      targets,
    };
  };

  /** The time until the next probe, unless there will be none. */
  dueInMs(): number | undefined {
    const dueMs =
      this.circuitsFor().reduce((first, { probeAt }) => Math.min(first, probeAt), Infinity) - this.settings.clock.now();
    return dueMs < Infinity ? Math.max(0, Math.ceil(dueMs)) : undefined;
  }

  /** Several circuits may report here, and listeners hear of the state that calls meet. */
  onStateChange(): void {
    const state = this.#state();
    if (state === this.#announced) return;
    this.#announced = state;
    if (state === 'open') this.#openings++;
    for (const queue of this.#queues) for (const [call] of queue) call.wake?.();
    emit(this.settings, { type: 'state', state });
  }

  wakeNext(): void {
    for (const queue of this.#queues) queue.wake();
  }

  #state(): CircuitState {
    const phases = this.circuitsFor().map(({ phase }) => phase);
    return (['closed', 'half-open'] as const).find((phase) => phases.includes(phase)) ?? 'open';
  }

  /** Takes the attempt through a circuit, and gives it a target and a place. */
  #enter(attempt: Attempt): boolean {
    const { call } = attempt;
    const replica = this.replicaSet?.choose(call);
    const circuits = this.circuitsFor();
    const circuit = replica && circuits.includes(replica) ? replica : circuits[0];
    if (!circuit || (call.attempts && circuit.blocks(call.endpoint)) || !circuit.admit(attempt, call.endpoint))
      return false;
    attempt.circuit = circuit;
    call.admitted = attempt;
    this.#limiter?.occupy(attempt);
    if (replica) {
      attempt.replica = replica;
      replica.inFlight++;
      call.target = replica.target;
      call.tried = (call.tried ?? new Set()).add(replica);
    }
    return true;
  }

  #leave(attempt: Attempt, outcome: Outcome): void {
    this.replicaSet?.vacate(attempt);
    this.#limiter?.vacate(attempt);
    attempt.circuit?.report(attempt, outcome, blamedPath(attempt));
  }

  #awaitProbe(attempt: Attempt): Promise<Reason | undefined> | Reason {
    const { call } = attempt;
    const openings = this.#openings;
    const dueMs = this.dueInMs() ?? Infinity;
    if (this.circuitsFor()[0]?.mayRefuse() || dueMs > PROBE_PATIENCE_MS || dueMs >= call.timeLeft())
      return 'circuit-open';
    return this.#probeQueue.wait(call, (_, waitedMs) => {
      const leftMs = dueMs + PROBE_PATIENCE_MS - waitedMs;
      const isOver = leftMs <= 0 || openings !== this.#openings;
      return (
        this.admitsAtOnce(attempt) ||
        !this.blocks(call) ||
        (isOver ? 'circuit-open' : Math.min(leftMs, this.dueInMs() ?? leftMs))
      );
    });
  }
}
