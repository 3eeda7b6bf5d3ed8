import type { Budget } from '../control/budget.js';
import { type Circuit, type CircuitState, createCircuit, type LocalCircuit } from '../control/circuit.js';
import type { Attempt } from './attempt.js';
import type { Call } from './call.js';
import { CircuitOpenError, OverloadError } from './errors.js';
import { emit } from './events.js';
import type { Explanation, Reason } from './explain.js';
import { blamedPath, outcomeOf } from './outcome.js';
import type { PolicySettings } from './policy-options.js';
import { WaitQueue } from './wait-queue.js';

/** A policy's counts since it was made, and its state now. */
export interface PolicyStats {
  readonly state: CircuitState;
  readonly calls: number;
  readonly successes: number;
  /** Calls that ended without success, refused ones included. */
  readonly failures: number;
  /** Calls that ended before their first attempt because of the breaker or overload. */
  readonly refused: number;
  readonly attempts: number;
  readonly retries: number;
  /** Retries on hand, if the budget says. */
  readonly tokens: number | undefined;
  /** Calls queued now. */
  readonly waiting: number;
}

/** A caller that is being refused too fast waits for a probe that is due within this time, and as long for its verdict. */
const PROBE_PATIENCE_MS = 2000;
/** A loop of refusals never leaves the microtask queue, so one in this many waits for a timer. */
const REFUSALS_PER_YIELD = 100;

export const guardFor = (settings: PolicySettings, origin?: string): Guard =>
  settings.fleet?.createGuard(settings, origin) ?? new Guard(settings);

/** What the calls to one dependency share: its budget, its circuit and their queues. */
export class Guard {
  declare readonly settings: PolicySettings;
  declare readonly circuit: LocalCircuit;
  readonly #circuits: Circuit[];
  readonly #tokenQueue = new WaitQueue();
  readonly #probeQueue = new WaitQueue();
  readonly #counts = { calls: 0, successes: 0, failures: 0, refused: 0, attempts: 0, retries: 0 };
  /** Calls that were told to wait for a token. They join the queue when their backoff is over. */
  #awaitingToken = 0;
  #openings = 0;
  #budget: Budget;
  #lastFailure: unknown;

  constructor(settings: PolicySettings) {
    this.settings = settings;
    this.#budget = settings.budget(settings);
    this.circuit = createCircuit(settings.breaker, settings, () => this.onStateChange(this.circuit.phase));
    this.#circuits = [this.circuit];
  }

  /** The circuits through any of which an attempt may pass. */
  circuitsFor(): Circuit[] {
    return this.#circuits;
  }

  begin(call: Call): void {
    const { signal } = this.settings;
    if (signal) call.signals = [...call.signals, signal];
    this.#counts.calls++;
    this.#budget.onCall();
  }

  /** Lets an attempt through if it need not wait. */
  admitsAtOnce(attempt: Attempt): boolean {
    const { call } = attempt;
    const [circuit] = this.circuitsFor() as [Circuit];
    if ((call.attempts && circuit.blocks(call.endpoint)) || !circuit.admit(attempt, call.endpoint)) return false;
    attempt.circuit = circuit;
    call.admitted = attempt;
    return true;
  }

  /** Waits until the attempt may go, or gives the reason for which it may not. */
  admit(attempt: Attempt): Promise<Reason | undefined> {
    return attempt.call.attempts ? this.#awaitToken(attempt) : this.#awaitProbe(attempt);
  }

  blocks(call: Call): boolean {
    return this.circuitsFor().every((circuit) => circuit.blocks(call.endpoint));
  }

  askBudget(call: Call, isNext: boolean): true | 'budget' | number {
    const answer = this.#budget.acquire(call.waitedMs ?? 0, isNext);
    this.#setGrant(call, answer);
    return answer === false ? 'budget' : answer;
  }

  report(attempt: Attempt): void {
    const { call, isRetry = false } = attempt;
    const outcome = outcomeOf(attempt);
    this.#counts.attempts++;
    if (isRetry) {
      this.#counts.retries++;
      call.grant = false;
    }
    if (outcome === 'failure') this.#lastFailure = call.errorOptions().cause;
    this.#budget.record(outcome, isRetry, call.attempts >= call.settings.maxAttempts && !this.#awaitingToken);
    attempt.circuit?.report(attempt, outcome, blamedPath(attempt));
    this.wakeNext();
  }

  /** Counts the call, and takes back what it did not use. */
  finish(call: Call, explanation: { -readonly [Name in keyof Explanation]: Explanation[Name] } | undefined): void {
    if (!explanation) return void this.#counts.successes++;
    const { admitted, last } = call;
    this.#counts.failures++;
    call.explanation = explanation;
    if (call.grant === true) this.#budget.record('ignored', true, false);
    this.#setGrant(call, false);
    if (admitted && !admitted.ordinal) admitted.circuit?.report(admitted, 'ignored');
    last?.circuit?.giveUp(last, explanation.reason);
    if (explanation.reason === 'circuit-open') explanation.retryAfterMs = this.dueInMs();
    this.wakeNext();
  }

  /** The error for a call that was turned away before its first attempt. */
  refusal(call: Call, reason: Reason | undefined): Error | undefined {
    if (reason === 'deadline') return;
    this.#counts.refused++;
    const options = { policy: call.settings.name, cause: this.#lastFailure };
    return reason === 'overload' ? new OverloadError(options) : new CircuitOpenError(this.dueInMs(), options);
  }

  isolate(): void {
    this.circuit.isolate();
  }

  reset(): void {
    this.#budget = this.settings.budget(this.settings);
    this.circuit.close();
    this.wakeNext();
  }

  stats(): PolicyStats {
    const [{ phase }] = this.circuitsFor() as [Circuit];
    return {
      state: phase,
      ...this.#counts,
      tokens: this.#budget.tokens,
      waiting: this.#awaitingToken + this.#probeQueue.size,
    };
  }

  /** The time until the next probe, unless there will be none. */
  dueInMs(): number | undefined {
    const dueMs = Math.min(...this.circuitsFor().map(({ probeAt }) => probeAt)) - this.settings.clock.now();
    return dueMs < Infinity ? Math.max(0, Math.ceil(dueMs)) : undefined;
  }

  onStateChange(state: CircuitState): void {
    if (state === 'open') this.#openings++;
    for (const call of [...this.#tokenQueue.keys(), ...this.#probeQueue.keys()]) call.wake?.();
    emit(this.settings, { type: 'state', state });
  }

  wakeNext(): void {
    this.#tokenQueue.wake();
    this.#probeQueue.wake();
  }

  #setGrant(call: Call, grant: boolean | number): void {
    if (typeof call.grant === 'number') this.#awaitingToken--;
    if (typeof grant === 'number') this.#awaitingToken++;
    call.grant = grant;
  }

  #awaitToken(attempt: Attempt): Promise<Reason | undefined> {
    const { call } = attempt;
    const waitedBefore = call.waitedMs ?? 0;
    attempt.isRetry = true;
    return this.#tokenQueue.wait(call, (isNext, waitedMs) => {
      call.waitedMs = waitedBefore + waitedMs;
      const answer = this.blocks(call) ? 'circuit-open' : call.grant === true || this.askBudget(call, isNext);
      return answer === true ? this.admitsAtOnce(attempt) || 'circuit-open' : answer;
    });
  }

  async #awaitProbe(attempt: Attempt): Promise<Reason | undefined> {
    const { call } = attempt;
    const openings = this.#openings;
    const dueMs = this.dueInMs() ?? Infinity;
    if (this.circuitsFor()[0]?.mayRefuse() || dueMs > PROBE_PATIENCE_MS || dueMs >= call.timeLeft()) {
      if (this.#counts.calls % REFUSALS_PER_YIELD === 0) await call.sleepFor(0);
      return 'circuit-open';
    }
    return this.#probeQueue.wait(call, (_, waitedMs) => {
      const leftMs = dueMs + PROBE_PATIENCE_MS - waitedMs;
      const isOver = leftMs <= 0 || openings !== this.#openings;
      return this.admitsAtOnce(attempt) || (isOver ? 'circuit-open' : Math.min(leftMs, this.dueInMs() ?? leftMs));
    });
  }
}
