import type { Classification } from '../classify/verdict.js';
import { Throttle } from '../control/throttle.js';
import type { Caller, Evidence } from './caller.js';
import type { DependencySettings } from './options.js';
import type { Permit } from './permit.js';
import type { Places, Waiting } from './places.js';
import { type Place, WaitQueue } from './wait-queue.js';

const MAX_QUEUED = 100_000;

/** A queue that tells when a call has left it. */
class WatchedQueue extends WaitQueue {
  readonly #onLeave: () => void;

  constructor(onLeave: () => void) {
    super();
    this.#onLeave = onLeave;
  }

  override leave(place: Place): void {
    super.leave(place);
    this.#onLeave();
  }
}

/** Holds attempts back for `maxConcurrent` and `throttle`, in order. */
export class Limiter implements Waiting {
  /** Retries go before first attempts, since each holds a token that others may be waiting for. */
  readonly retries: WaitQueue = new WatchedQueue(() => this.#onLeave());
  readonly firsts: WaitQueue = new WatchedQueue(() => this.#onLeave());
  readonly #settings: DependencySettings;
  readonly #places: Places | undefined;
  #throttle: Throttle | undefined;

  constructor(settings: DependencySettings, places: Places | undefined) {
    this.#places = places;
    this.#settings = settings;
    this.reset();
  }

  get size(): number {
    return this.retries.size + this.firsts.size;
  }

  get isFull(): boolean {
    return this.size >= (this.#settings.maxQueued ?? MAX_QUEUED);
  }

  reset(): void {
    if (this.#settings.throttle) this.#throttle = new Throttle();
  }

  /** How long the server's limit holds every attempt back. */
  pausedMs(now: number): number {
    return (this.#throttle?.readyAt ?? -Infinity) - now;
  }

  /** The time until another attempt may start: 0 for now, Infinity for when one ends. */
  dueInMs(): number {
    const now = this.#settings.clock.now();
    if (!this.size && this.#throttle?.isStale(now)) this.reset();
    if (this.#places?.isFreeFor(this.size ? this : undefined, now) === false) return Infinity;
    return Math.max(0, this.pausedMs(now));
  }

  /** Whether a failure slows the pace. A 409 that asks for a wait speaks of one key, and not of the server. */
  isSlowedBy(permit: Permit, verdict: Classification | undefined): boolean {
    if (!this.#throttle || !verdict || verdict.status === 409 || verdict.kind === 'permanent') return false;
    return !!(verdict.throttled || (verdict.retryAfterMs && !permit.replica));
  }

  offerPlace(): boolean {
    if (!this.size) return false;
    (this.retries.size ? this.retries : this.firsts).wakeHead();
    return this.pausedMs(this.#settings.clock.now()) <= 0;
  }

  occupy(permit: Permit, caller: Caller, now: number): void {
    this.#places?.occupy(permit, now + Math.min(caller.nextTimeoutMs(), caller.remainingMs()));
    this.#throttle?.onSend(now);
  }

  vacate(permit: Permit, { verdict, quotaWaitMs }: Evidence): void {
    const throttle = this.#throttle;
    this.#places?.vacate(permit);
    if (!throttle) return;
    const now = this.#settings.clock.now();
    if (this.isSlowedBy(permit, verdict)) throttle.onRefused(now, permit.startedAt as number, verdict?.retryAfterMs);
    else if (!verdict) throttle.onAccepted(permit.startedAt as number);
    if (quotaWaitMs) throttle.pauseUntil(now + quotaWaitMs);
  }

  #onLeave(): void {
    if (!this.size) this.#places?.withdraw(this);
  }
}
