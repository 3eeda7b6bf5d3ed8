import { ABORTED, type Classification } from '../classify/verdict.js';
import { emit, ignore } from '../control/observe.js';
import type { Hedging } from '../dependency/hedging.js';
import type { Permit } from '../dependency/permit.js';
import type { Ticket } from '../dependency/ticket.js';
import { discard, type RunningAttempt } from './attempt.js';
import type { Call } from './call.js';
import type { Judgement } from './judge.js';
import type { Failure, Outcome } from './outcome.js';
import { judge, startAttempt } from './steps.js';

export function mayHedge({ ticket, settings, transport }: Call): boolean {
  if (!ticket?.dependency.hedging) return false;
  const { isWrite, isIdempotent } = transport.safety;
  return (settings.hedge ?? !isWrite) && isIdempotent && !transport.isSpent?.();
}

/** How firmly a failure says "send no more". 0 does not, and a longer wait is firmer than a shorter. */
function firmness({ kind, throttled, retryAfterMs = 0 }: Classification): number {
  return kind === 'transient' || kind === 'unknown' ? retryAfterMs + (throttled ? 1 : 0) : Infinity;
}

const firmnessOf = ({ verdict, hookError, holdsUnsafeCall }: Failure): number =>
  hookError || holdsUnsafeCall ? Infinity : firmness(verdict);

/** Sends an attempt, and copies of it while it is slow. `next` gets the first success, or else the firmest failure. */
export const attemptWithHedges = <T>(
  call: Call,
  permit: Permit | undefined,
  next: (outcome: Outcome) => T,
): Promise<T> => new Promise<Outcome>((resolve) => new HedgedRace(call, resolve).start(permit as Permit)).then(next);

class HedgedRace {
  readonly #call: Call;
  readonly #ticket: Ticket;
  readonly #hedging: Hedging;
  readonly #resolve: (outcome: Outcome) => void;
  readonly #running = new Map<RunningAttempt, Permit>();
  readonly #startedAt: number;
  readonly #delayMs: number;
  #hedgesLeft: number;
  #firmest: Failure | undefined;
  #cancelTimer = ignore;

  constructor(call: Call, resolve: (outcome: Outcome) => void) {
    this.#call = call;
    this.#ticket = call.ticket as Ticket;
    this.#hedging = this.#ticket.dependency.hedging as Hedging;
    this.#resolve = resolve;
    this.#startedAt = call.settings.clock.now();
    this.#delayMs = this.#hedging.delayMs;
    this.#hedgesLeft = this.#hedging.settings.maxHedges;
    this.#hedging.begin();
  }

  start(permit: Permit): void {
    const attempt = startAttempt(this.#call, permit);
    this.#running.set(attempt, permit);
    attempt
      .send()
      .then(
        (value) => judge(this.#call, attempt, value, false),
        (error) => judge(this.#call, attempt, error, true),
      )
      .then((judgement) => this.#onJudged(attempt, judgement));
    if (!this.#hedgesLeft-- || this.#delayMs === Infinity) return;
    if (this.#delayMs) this.#cancelTimer = this.#call.settings.clock.setTimer(() => this.#hedge(), this.#delayMs);
    else this.#hedge();
  }

  #hedge(): void {
    const call = this.#call;
    if (!this.#hedging.hasCredit || call.attempts >= call.maxAttempts || call.interruption()) return;
    if (call.transport.isSpent?.() || call.history.some(firmness) || (this.#firmest && firmnessOf(this.#firmest)))
      return;
    if (call.runningNestedEffect() === 'unprotected') return;
    const permit = this.#ticket.admitHedge();
    if (!permit) return;
    this.#hedging.spend();
    emit(call.settings, { type: 'hedge', attempt: call.attempts + 1 });
    this.start(permit);
  }

  #onJudged(attempt: RunningAttempt, { outcome, evidence }: Judgement): void {
    const permit = this.#running.get(attempt);
    if (!permit) {
      discard(this.#call, outcome.attempt, outcome.type === 'success' ? outcome.value : outcome.result);
      return;
    }
    this.#running.delete(attempt);
    if (outcome.type === 'failure') this.#keepFirmest(outcome);
    this.#ticket.settle(permit, evidence);
    if (outcome.type === 'success') this.#finish(outcome);
    else if (!this.#running.size || outcome.hookError) this.#finish(this.#firmest as Failure);
  }

  #keepFirmest(failure: Failure): void {
    const isFirmest = !this.#firmest || firmnessOf(failure) >= firmnessOf(this.#firmest);
    const dropped = isFirmest ? this.#firmest : failure;
    if (isFirmest) this.#firmest = failure;
    discard(this.#call, dropped?.attempt, dropped?.result);
    this.#call.recordFailure(failure, isFirmest);
  }

  #finish(outcome: Outcome): void {
    const isSuccess = outcome.type === 'success';
    this.#cancelTimer();
    if (isSuccess) discard(this.#call, this.#firmest?.attempt, this.#firmest?.result);
    for (const [loser, permit] of this.#running) {
      this.#running.delete(loser);
      loser.abandon();
      this.#ticket.settle(permit, { outcome: 'ignored', verdict: ABORTED });
    }
    // Timed from the first attempt: if that one lost, it would have taken at least this long.
    this.#hedging.end(isSuccess ? this.#call.settings.clock.now() - this.#startedAt : undefined);
    this.#resolve(outcome);
  }
}
