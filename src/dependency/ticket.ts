import type { Classification } from '../classify/verdict.js';
import type { Token } from './allowance.js';
import { type Caller, type Evidence, type Refusal, refusal, type Wait } from './caller.js';
import type { Dependency } from './dependency.js';
import type { Limiter } from './limiter.js';
import type { Permit, Replica } from './permit.js';
import { MOST_WAITERS, type Place, type WaitQueue } from './wait-queue.js';

/** The answer to a call that asks to make an attempt. */
export type Admission = Permit | Refusal | Wait;

/** A caller that is being refused too fast waits for a probe that is due within this time, and as long for its verdict. */
const PROBE_PATIENCE_MS = 2000;
/** The fleet wakes a call sooner than this, with its answer or without. */
const FLEET_PATIENCE_MS = 100;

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
  /** Set while the call waits for a probe's verdict. */
  #probeWait: { readonly until: number; readonly openings: number } | undefined;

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

  settle(permit: Permit, evidence: Evidence): void {
    const { limiter } = this.dependency;
    if (evidence.verdict && evidence.outcome !== 'ignored') {
      // The pace bounds the retry of a throttled attempt already, and its turn may come later than a token may be waited for.
      this.#nextKind = limiter?.isSlowedBy(permit, evidence.verdict) ? 'paced' : 'retry';
      if (permit.circuit.opensOnGiveUp) this.#lastPermit = permit;
    }
    this.dependency.settle(permit, this.#caller, evidence);
  }

  /** Whether the failure was its target's own, and a healthy one is still untried. */
  canFailOver(verdict: Classification): boolean {
    return !!this.dependency.targets?.canFailOver(verdict, this.#caller.endpoint, this.#tried);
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
    const { allowance, fleet } = this.dependency;
    const isRefusal = !this.#caller.attempts && reason !== 'deadline' && reason !== 'aborted';
    this.dependency.countEnding(isRefusal ? 'refusal' : 'failure');
    this.#leaveQueue();
    if (this.#token === 'held') allowance.record('ignored', true, false);
    this.#token = allowance.move(this.#token, 'none');
    this.#lastPermit?.circuit.giveUp(this.#lastPermit, reason);
    fleet?.onGiveUp(reason);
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
    return mayAwaitProbe ? this.#awaitProbe() : refusal('circuit-open');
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
    const { dependency } = this;
    const { probeQueue, openings } = dependency;
    const isAskingFleet = dependency.fleet?.askForProbe();
    const mustChoose = !this.#probeWait && !isAskingFleet;
    if (mustChoose && dependency.mayRefuseAtOnce()) return refusal('circuit-open');
    const probeInMs = dependency.probeInMs() ?? Infinity;
    if (mustChoose) {
      if (probeInMs > PROBE_PATIENCE_MS || probeInMs >= this.#caller.remainingMs()) return refusal('circuit-open');
      this.#probeWait = { until: this.#now() + probeInMs + PROBE_PATIENCE_MS, openings };
    }
    const now = this.#now();
    const place = this.#placeIn(probeQueue, now);
    if (!place) return refusal('overload');
    probeQueue.isNext(place, now);
    if (!this.#probeWait) return probeQueue.wait(place, now, FLEET_PATIENCE_MS);
    const leftMs = this.#probeWait.until - now;
    if (leftMs <= 0 || openings !== this.#probeWait.openings) return refusal('circuit-open');
    return probeQueue.wait(place, now, Math.min(leftMs, probeInMs));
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

/** Gives each call its ticket at the dependency. */
export const deskOf =
  (dependency: Dependency) =>
  (caller: Caller): Ticket =>
    new Ticket(dependency, caller);
