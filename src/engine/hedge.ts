import { ABORTED, type Classification } from '../classify/verdict.js';
import { emit, ignore } from '../control/observe.js';
import type { Hedging } from '../dependency/hedging.js';
import type { Permit } from '../dependency/permit.js';
import type { Rescue } from '../dependency/rescue.js';
import type { Ticket } from '../dependency/ticket.js';
import { discard, type RunningAttempt } from './attempt.js';
import type { Call } from './call.js';
import type { Judgement } from './judge.js';
import type { Failure, Outcome } from './outcome.js';
import { judge, startAttempt } from './steps.js';

const isRepeatable = ({ transport }: Call): boolean => transport.safety.isIdempotent && !transport.isSpent?.();

const mayHedge = ({ ticket, settings, transport }: Call): boolean =>
  !!ticket?.dependency.hedging && (settings.hedge ?? !transport.safety.isWrite);

const mayRescue = ({ ticket, settings, transport }: Call): boolean =>
  !!transport.isCopiedIfSilent && !!ticket && settings.timeoutMs === undefined;

/** Whether a slow attempt may get a copy: as a hedge, or to rescue a read that has hung. */
export const mayBeCopied = (call: Call): boolean => (mayHedge(call) || mayRescue(call)) && isRepeatable(call);

/** A read that is refused a rescue asks again after this long. */
const RESCUE_POLL_MS = 1000;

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

interface Running {
  readonly permit: Permit;
  readonly startedAt: number;
  readonly isRescue: boolean;
}

class HedgedRace {
  readonly #call: Call;
  readonly #ticket: Ticket;
  readonly #hedging: Hedging | undefined;
  readonly #rescue: Rescue | undefined;
  readonly #resolve: (outcome: Outcome) => void;
  readonly #running = new Map<RunningAttempt, Running>();
  readonly #startedAt: number;
  #firmest: Failure | undefined;
  /** The failures so far have asked for no more requests until then. */
  #quietUntil = -Infinity;
  #cancelHedge = ignore;
  #cancelRescue = ignore;

  constructor(call: Call, resolve: (outcome: Outcome) => void) {
    this.#call = call;
    this.#ticket = call.ticket as Ticket;
    this.#hedging = mayHedge(call) ? this.#ticket.dependency.hedging : undefined;
    this.#rescue = mayRescue(call) ? this.#ticket.dependency.rescue : undefined;
    this.#resolve = resolve;
    this.#startedAt = call.settings.clock.now();
  }

  start(permit: Permit): void {
    this.#hedging?.begin();
    this.#send({ permit, startedAt: this.#startedAt, isRescue: false });
    if (this.#hedging) this.#planHedge(this.#hedging, this.#hedging.delayMs, this.#hedging.settings.maxHedges);
    if (this.#rescue) this.#planRescue(this.#rescue, this.#rescue.begin(this.#route));
  }

  get #route(): string {
    return this.#call.endpoint ?? '';
  }

  #send(running: Running): void {
    const call = this.#call;
    const attempt = startAttempt(call, running.permit);
    this.#running.set(attempt, running);
    // V8 follows a promise's own `resolve` to whoever awaits it, so an error made on the way shows its caller.
    // An attempt that does not decide the race must not reach it, and gives a promise that never settles.
    attempt
      .send()
      .then(
        (value) => judge(call, attempt, value, false),
        (error) => judge(call, attempt, error, true),
      )
      .then((judgement) => this.#onJudged(attempt, judgement) ?? new Promise<never>(ignore))
      .then(this.#resolve);
  }

  #planHedge(hedging: Hedging, delayMs: number, hedgesLeft: number): void {
    if (!hedgesLeft || delayMs === Infinity) return;
    const hedge = (): void => {
      if (!hedging.hasCredit || !this.#sendCopy(false)) return;
      hedging.spend();
      this.#planHedge(hedging, delayMs, hedgesLeft - 1);
    };
    if (delayMs) this.#cancelHedge = this.#call.settings.clock.setTimer(hedge, delayMs);
    else hedge();
  }

  /** Each further copy waits twice as long as the read has so far. */
  #planRescue(rescue: Rescue, delayMs: number): void {
    const call = this.#call;
    const { clock } = call.settings;
    if (call.attempts >= call.maxAttempts || this.#quietUntil === Infinity) return;
    this.#cancelRescue = clock.setTimer(() => {
      const now = clock.now();
      const ageMs = now - this.#startedAt;
      const isDue = now >= this.#quietUntil && rescue.allows(this.#route, ageMs, now);
      const isSent = isDue && this.#sendCopy(true);
      if (isSent) rescue.spend(now);
      this.#planRescue(rescue, isSent ? 2 * ageMs : RESCUE_POLL_MS);
    }, delayMs);
  }

  /** Says whether one was sent. */
  #sendCopy(isRescue: boolean): boolean {
    const call = this.#call;
    if (call.attempts >= call.maxAttempts || call.interruption() || !isRepeatable(call)) return false;
    if (call.runningNestedEffect() === 'unprotected') return false;
    if (!isRescue && (call.history.some(firmness) || (this.#firmest && firmnessOf(this.#firmest)))) return false;
    const permit = isRescue ? this.#ticket.admitRescue() : this.#ticket.admitHedge();
    if (!permit) return false;
    emit(call.settings, { type: 'hedge', attempt: call.attempts + 1 });
    this.#send({ permit, startedAt: call.settings.clock.now(), isRescue });
    return true;
  }

  /** Gives the race's outcome, if this attempt decides it. */
  #onJudged(attempt: RunningAttempt, { outcome, evidence }: Judgement): Outcome | undefined {
    const running = this.#running.get(attempt);
    if (!running) {
      discard(this.#call, outcome.attempt, outcome.type === 'success' ? outcome.value : outcome.result);
      return;
    }
    this.#running.delete(attempt);
    if (outcome.type === 'failure') this.#keepFirmest(outcome);
    this.#ticket.settle(running.permit, evidence);
    if (outcome.type === 'failure' && !this.#isDecisive(outcome, running)) return;
    this.#finish(outcome.type === 'success' ? running : undefined);
    return outcome.type === 'success' ? outcome : this.#firmest;
  }

  /**
   * A permanent failure, such as a 404, is the answer that the read would have had without its later rescue copies.
   * A copy's own is not, since the server may have refused it only for being a second request.
   */
  #isDecisive({ hookError, verdict }: Failure, { startedAt }: Running): boolean {
    if (hookError || !this.#running.size) return true;
    const isLaterRescue = (other: Running): boolean => other.isRescue && other.startedAt > startedAt;
    return verdict.kind === 'permanent' && [...this.#running.values()].every(isLaterRescue);
  }

  #keepFirmest(failure: Failure): void {
    this.#quietUntil = Math.max(this.#quietUntil, this.#call.settings.clock.now() + firmnessOf(failure));
    const isFirmest = !this.#firmest || firmnessOf(failure) >= firmnessOf(this.#firmest);
    const dropped = isFirmest ? this.#firmest : failure;
    if (isFirmest) this.#firmest = failure;
    discard(this.#call, dropped?.attempt, dropped?.result);
    this.#call.recordFailure(failure, isFirmest);
  }

  #finish(winner: Running | undefined): void {
    const now = this.#call.settings.clock.now();
    this.#cancelHedge();
    this.#cancelRescue();
    if (winner) discard(this.#call, this.#firmest?.attempt, this.#firmest?.result);
    for (const [loser, { permit }] of this.#running) {
      this.#running.delete(loser);
      loser.abandon();
      this.#ticket.settle(permit, { outcome: 'ignored', verdict: ABORTED });
    }
    // A hedge is timed from the first attempt: if that one lost, it would have taken at least this long.
    this.#hedging?.end(winner && now - this.#startedAt);
    if (winner) this.#rescue?.onSuccess(this.#route, now - winner.startedAt, winner.isRescue);
  }
}
