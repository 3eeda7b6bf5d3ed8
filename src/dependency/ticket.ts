import type { Classification } from '../classify/verdict.js';
import type { Token } from './allowance.js';
import { type Caller, type Evidence, type Refusal, refusal, type Wait } from './caller.js';
import type { Dependency } from './dependency.js';
import type { Limiter } from './limiter.js';
import type { Permit, Replica } from './permit.js';
import { MOST_WAITERS, type Place, type WaitQueue } from './wait-queue.js';

/** The answer to a call that asks to make an attempt. */
export type Admission = Permit | Refusal | Wait;

/** A caller that is being refused too fast waits this long for the circuit to close, if a probe is due by then. */
const PROBE_PATIENCE_MS = 2000;
/** Time for a probe that is only just due to give its verdict. */
const VERDICT_MS = 250;

/** So many timeouts of one call, while no other succeeds, show a stall. */
const TIMEOUTS_OF_SILENCE = 4;

interface ProbeWait {
  readonly until: number;
  /** The wait also ends once the circuit has opened more often than this. */
  readonly openings: number;
}

/** One call's dealings with its dependency: its token, its place in a queue and the targets that it has tried. */
export class Ticket {
  readonly dependency: Dependency;
  readonly #caller: Caller;
  #nextKind: Permit['kind'] = 'first';
  #token: Token = 'none';
  /** Time spent queued for earlier tokens. */
  #waitedMs = 0;
  #place: Place | undefined;
  /** Kept only for a circuit that must hear of it if the call gives up. */
  #lastPermit: Permit | undefined;
  #tried: Set<Replica> | undefined;
  /** The dependency's count of successes when this call's first attempt timed out, for as long as every attempt has. */
  #successesAtSilence: number | undefined;
  /** Set while the call waits for a probe's verdict. */
  #probeWait: ProbeWait | undefined;

  constructor(dependency: Dependency, caller: Caller) {
    this.dependency = dependency;
    this.#caller = caller;
    dependency.onCall();
  }

  /** Whether the circuit would refuse a retry. */
  get isBlocked(): boolean {
    return this.dependency.blocks(this.#caller.endpoint);
  }

  /** Asks to make the call's next attempt. A call that is told to wait keeps its place, and asks again. */
  admit(): Admission {
    const isNew = this.#nextKind === 'first' && !this.#place;
    return (isNew && this.dependency.commonPermit) || this.#admitInTurn();
  }

  #admitInTurn(): Admission {
    const admission = this.#awaitToken() ?? this.#enterIfFree(this.#nextKind) ?? this.#queueUp();
    if (admission.type !== 'wait') this.#leaveQueue();
    return admission;
  }

  /** A hedge never waits, and never goes to a dependency that is in trouble. */
  admitHedge(): Permit | undefined {
    const { state, allowance } = this.dependency;
    return state === 'closed' && (allowance.budget.tokens ?? 1) >= 1 ? this.#enterIfFree('hedge') : undefined;
  }

  /** A rescue has credit of its own, and needs only a circuit that lets its route through. */
  admitRescue(): Permit | undefined {
    return this.#enterIfFree('hedge');
  }

  settle(permit: Permit, evidence: Evidence): void {
    const { limiter } = this.dependency;
    if (evidence.verdict && evidence.outcome !== 'ignored') {
      // The pace bounds the retry of a throttled attempt already, and its turn may come later than a token may be waited for.
      this.#nextKind = limiter?.isSlowedBy(permit, evidence.verdict) ? 'paced' : 'retry';
      if (!evidence.isTimeout) this.#successesAtSilence = undefined;
      else if (permit.kind === 'first') this.#successesAtSilence = this.dependency.record.successes;
      if (permit.circuit.opensOnGiveUp) this.#lastPermit = permit;
    }
    this.dependency.settle(permit, this.#caller, evidence);
  }

  /** Whether the failure was its target's own, and a healthy one is still untried. */
  canFailOver(verdict: Classification): boolean {
    return !!this.dependency.targets?.canFailOver(verdict, this.#caller.endpoint, this.#tried);
  }

  /** Whether this was a quick, lone failure among successes, which a retry will very likely get past. */
  healthAfter({ throttled, status }: Classification): 'lone-failure' | 'in-trouble' {
    const asksForRoom = throttled || status === 503 || status === 529;
    const wasTimeout = this.#successesAtSilence !== undefined;
    return !asksForRoom && !wasTimeout && this.dependency.record.isFailureLone() ? 'lone-failure' : 'in-trouble';
  }

  /** Asks the budget, ahead of the backoff, for the retry of a failed attempt. Says false if there will be none. */
  reserveRetry(): boolean {
    return this.#nextKind === 'paced' || this.#askBudget(this.#waitedMs, false) !== false;
  }

  succeed(): void {
    this.dependency.countEnding('success');
  }

  /** The call has ended without success. Takes back what it did not use. */
  giveUp(reason: string): void {
    const { allowance } = this.dependency;
    const isRefusal = !this.#caller.attempts && reason !== 'deadline' && reason !== 'aborted';
    this.dependency.countEnding(isRefusal ? 'refusal' : 'failure');
    this.#leaveQueue();
    if (this.#token === 'held') allowance.record('ignored', true, false);
    this.#token = allowance.move(this.#token, 'none');
    const wasSilent =
      this.#successesAtSilence === this.dependency.record.successes && this.#caller.attempts >= TIMEOUTS_OF_SILENCE;
    if (wasSilent) allowance.budget.onSilence?.();
    this.#lastPermit?.circuit.giveUp(this.#lastPermit, reason);
    this.dependency.wakeHeads();
  }

  /** Gives `undefined` once the attempt has the token that it needs, if it needs one. */
  #awaitToken(): Refusal | Wait | undefined {
    if (this.#nextKind !== 'retry') return;
    if (this.isBlocked) return refusal('circuit-open');
    if (this.#token === 'held') return;
    const { queue } = this.dependency.allowance;
    const now = this.#now();
    const place = this.#placeIn(queue, now);
    if (!place) return refusal('overload');
    const waitedMs = this.#waitedMs + now - place.joinedAt;
    const answer = this.#askBudget(waitedMs, queue.isNext(place, now));
    if (typeof answer === 'number') return queue.wait(place, now, answer);
    this.#waitedMs = waitedMs;
    this.#leaveQueue();
    return answer ? undefined : refusal('budget');
  }

  #askBudget(waitedMs: number, isNext: boolean): boolean | number {
    const { allowance } = this.dependency;
    const answer = allowance.budget.acquire(waitedMs, isNext);
    this.#token = allowance.move(this.#token, typeof answer === 'number' ? 'promised' : answer ? 'held' : 'none');
    return answer;
  }

  /** Lets an attempt through if it need not wait for the limiter. */
  #enterIfFree(kind: Permit['kind']): Permit | undefined {
    const { limiter } = this.dependency;
    return limiter && (limiter.size || limiter.dueInMs()) ? undefined : this.#enter(kind);
  }

  #enter(kind: Permit['kind']): Permit | undefined {
    const { targets, allowance } = this.dependency;
    let replica: Replica | undefined;
    if (targets) {
      this.#tried ??= new Set();
      replica = targets.choose(this.#caller.endpoint, kind === 'first', this.#tried);
    }
    const permit = this.dependency.enter(this.#caller, kind, replica);
    if (permit?.replica) this.#tried?.add(permit.replica);
    // The token now goes with the permit.
    if (permit?.isRetry) this.#token = allowance.move(this.#token, 'none');
    return permit;
  }

  /** What becomes of an attempt that cannot go at once. */
  #queueUp(): Admission {
    const { limiter, probeQueue } = this.dependency;
    if (!this.isBlocked) return limiter ? this.#awaitTurn(limiter) : refusal('circuit-open');
    const mayAwaitProbe = this.#nextKind === 'first' && (!this.#place || this.#place.queue === probeQueue);
    return mayAwaitProbe ? (this.#awaitFleet() ?? this.#awaitProbe()) : refusal('circuit-open');
  }

  /** Waits while the fleet is being asked whether this call may be the probe. */
  #awaitFleet(): Wait | undefined {
    const { fleet, probeQueue } = this.dependency;
    const dueInMs = fleet?.turnDueInMs();
    if (!dueInMs) return;
    const now = this.#now();
    const place = this.#placeIn(probeQueue, now);
    return place && probeQueue.wait(place, now, dueInMs);
  }

  #awaitTurn(limiter: Limiter): Admission {
    const caller = this.#caller;
    const queue = this.#nextKind === 'first' ? limiter.firsts : limiter.retries;
    const now = this.#now();
    const place = this.#place?.queue === queue || !limiter.isFull ? this.#placeIn(queue, now) : undefined;
    if (!place) return refusal('overload');
    const pausedMs = limiter.pausedMs(now);
    if (pausedMs > caller.maxRetryAfterMs) return refusal('retry-after');
    if (pausedMs >= caller.remainingMs()) return refusal('deadline');
    const isNext = queue.isNext(place, now) && (queue === limiter.retries || !limiter.retries.size);
    const dueInMs = isNext ? limiter.dueInMs() : Infinity;
    return dueInMs ? queue.wait(place, now, dueInMs) : (this.#enter(this.#nextKind) ?? refusal('circuit-open'));
  }

  #awaitProbe(): Refusal | Wait {
    const { probeQueue, openings } = this.dependency;
    this.#probeWait ??= this.#patience();
    if (!this.#probeWait) return refusal('circuit-open');
    const now = this.#now();
    const leftMs = this.#probeWait.until - now;
    if (leftMs <= 0 || openings > this.#probeWait.openings) return refusal('circuit-open');
    const place = this.#placeIn(probeQueue, now);
    if (!place) return refusal('overload');
    probeQueue.isNext(place, now);
    return probeQueue.wait(place, now, Math.min(leftMs, this.dependency.probeInMs() ?? 0));
  }

  /** How long a call should wait for the circuit to close, or `undefined` if it should be refused now. */
  #patience(): ProbeWait | undefined {
    const { dependency } = this;
    const { openings } = dependency;
    const verdictMs = dependency.verdictDueInMs();
    if (verdictMs && verdictMs < this.#caller.remainingMs()) return { until: this.#now() + verdictMs, openings };
    // Refusing a loop at once would make it burn through its work.
    if (dependency.mayRefuseAtOnce() || !dependency.mayHoldAnother()) return;
    const probeInMs = dependency.probeInMs() ?? Infinity;
    if (probeInMs > PROBE_PATIENCE_MS || probeInMs >= this.#caller.remainingMs()) return;
    return { until: this.#now() + Math.max(probeInMs + VERDICT_MS, PROBE_PATIENCE_MS), openings: Infinity };
  }

  /** The call's place in the queue, which it joins if it has none, or `undefined` if the queue is full. */
  #placeIn(queue: WaitQueue, now: number): Place | undefined {
    if (this.#place?.queue === queue) return this.#place;
    this.#leaveQueue();
    if (queue.size < MOST_WAITERS) this.#place = queue.join(this.#caller, now);
    return this.#place;
  }

  #leaveQueue(): void {
    const place = this.#place;
    if (!place) return;
    const { limiter } = this.dependency;
    this.#place = undefined;
    place.queue.leave(place);
    if (place.queue === limiter?.retries) limiter.firsts.wakeHead();
  }

  #now(): number {
    return this.dependency.settings.clock.now();
  }
}
