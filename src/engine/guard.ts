import type { Budget, Outcome } from '../control/budget.js';
import { type Circuit, type CircuitState, createCircuit } from '../control/circuit.js';
import type { Attempt } from './attempt.js';
import type { Call } from './call.js';
import { CircuitOpenError, OverloadError } from './errors.js';
import { emit } from './events.js';
import type { Reason } from './explain.js';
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

function outcomeOf({ verdict, ownVerdict }: Attempt): Outcome {
  if (!verdict) return 'success';
  // Declining to retry a recognised outage does not make the dependency healthy.
  const { kind, throttled } = ownVerdict?.kind === 'transient' ? ownVerdict : verdict;
  return kind === 'aborted' ? 'ignored' : throttled ? 'throttled' : kind === 'permanent' ? 'success' : 'failure';
}

/** What the calls to one dependency share: its budget, its circuit and their queues. */
export class Guard {
  declare readonly settings: PolicySettings;
  declare readonly circuit: Circuit;
  readonly #tokenQueue = new WaitQueue();
  readonly #probeQueue = new WaitQueue();
  readonly #counts = { calls: 0, successes: 0, failures: 0, refused: 0, attempts: 0, retries: 0 };
  /** Calls that were told to wait for a token. They join the queue when their backoff is over. */
  #awaitingToken = 0;
  #budget: Budget;
  #lastFailure: unknown;

  constructor(settings: PolicySettings) {
    this.settings = settings;
    this.#budget = settings.budget(settings);
    this.circuit = createCircuit(settings.breaker, settings, () => {
      for (const call of [...this.#tokenQueue.keys(), ...this.#probeQueue.keys()]) call.wake?.();
      emit(settings, { type: 'state', state: this.circuit.phase });
    });
  }

  begin(call: Call): void {
    const { signal } = this.settings;
    if (signal) call.signals = [...call.signals, signal];
    this.#counts.calls++;
    this.#budget.onCall();
  }

  /** Lets a first attempt through if it need not wait. */
  admitsAtOnce(attempt: Attempt): boolean {
    const isAdmitted = this.circuit.admit(attempt, attempt.call.endpoint);
    if (attempt.probe) attempt.call.probe = attempt;
    return isAdmitted;
  }

  /** Waits until the attempt may go, or gives the reason for which it may not. */
  admit(attempt: Attempt): Promise<Reason | undefined> {
    const { call } = attempt;
    if (!call.attempts) return this.#awaitProbe(attempt);
    const waitedBefore = call.waitedMs ?? 0;
    return this.#tokenQueue.wait(call, (isNext, waitedMs) => {
      attempt.epoch = this.circuit.epoch;
      call.waitedMs = waitedBefore + waitedMs;
      return this.blocks(call) ? 'circuit-open' : call.grant === true || this.askBudget(call, isNext);
    });
  }

  blocks(call: Call): boolean {
    return this.circuit.blocks(call.endpoint);
  }

  askBudget(call: Call, isNext: boolean): true | 'budget' | number {
    const answer = this.#budget.acquire(call.waitedMs ?? 0, isNext);
    this.#setGrant(call, answer);
    return answer === false ? 'budget' : answer;
  }

  report(attempt: Attempt): void {
    const { call, ordinal } = attempt;
    const outcome = outcomeOf(attempt);
    this.#counts.attempts++;
    if (ordinal > 1) this.#counts.retries++;
    if (outcome === 'failure') this.#lastFailure = call.errorOptions().cause;
    if (call.grant) this.#setGrant(call, false);
    this.#budget.record(outcome, ordinal > 1, ordinal >= call.settings.maxAttempts && !this.#awaitingToken);
    const isUnreachable = attempt.threw && !attempt.verdict?.mayHaveApplied;
    this.circuit.report(attempt, outcome, isUnreachable ? undefined : call.endpoint);
    this.#wake();
  }

  /** Counts the call, and takes back what it did not use. Gives the time until the next probe, if that ended it. */
  finish(call: Call, reason: Reason | undefined): number | undefined {
    if (!reason) return void this.#counts.successes++;
    const { circuit } = this;
    this.#counts.failures++;
    if (call.grant === true) this.#budget.record('ignored', true, false);
    this.#setGrant(call, false);
    if (call.probe && !call.attempts) circuit.report(call.probe, 'ignored');
    const opens = (circuit.breaker.openOn as Reason[] | undefined)?.includes(reason);
    if (opens && circuit.phase === 'closed' && call.last?.epoch === circuit.epoch) circuit.open();
    this.#wake();
    if (reason === 'circuit-open') return this.#retryAfterMs();
  }

  /** The error for a call that was turned away before its first attempt. */
  refusal(call: Call, reason: Reason | undefined): Error | undefined {
    if (reason === 'deadline') return;
    this.#counts.refused++;
    const options = { policy: call.settings.name, cause: this.#lastFailure };
    return reason === 'overload' ? new OverloadError(options) : new CircuitOpenError(this.#retryAfterMs(), options);
  }

  reset(): void {
    this.#budget = this.settings.budget(this.settings);
    this.circuit.close();
    this.#wake();
  }

  stats(): PolicyStats {
    const waiting = this.#awaitingToken + this.#probeQueue.size;
    return { state: this.circuit.phase, ...this.#counts, tokens: this.#budget.tokens, waiting };
  }

  #setGrant(call: Call, grant: boolean | number): void {
    if (typeof call.grant === 'number') this.#awaitingToken--;
    if (typeof grant === 'number') this.#awaitingToken++;
    call.grant = grant;
  }

  async #awaitProbe(attempt: Attempt): Promise<Reason | undefined> {
    const { call } = attempt;
    const { circuit } = this;
    const { epoch } = circuit;
    const dueMs = this.#retryAfterMs() ?? Infinity;
    if (circuit.mayRefuse() || dueMs > PROBE_PATIENCE_MS || dueMs >= call.timeLeft()) {
      if (this.#counts.calls % REFUSALS_PER_YIELD === 0) await call.sleepFor(0);
      return 'circuit-open';
    }
    return this.#probeQueue.wait(call, (_, waitedMs) => {
      const leftMs = dueMs + PROBE_PATIENCE_MS - waitedMs;
      const isOver = leftMs <= 0 || (circuit.phase === 'open' && circuit.epoch !== epoch);
      return this.admitsAtOnce(attempt) || (isOver ? 'circuit-open' : Math.min(leftMs, this.#retryAfterMs() ?? leftMs));
    });
  }

  #retryAfterMs(): number | undefined {
    const dueMs = this.circuit.probeAt - this.settings.clock.now();
    return dueMs < Infinity ? Math.max(0, Math.ceil(dueMs)) : undefined;
  }

  #wake(): void {
    this.#tokenQueue.wake();
    this.#probeQueue.wake();
  }
}
