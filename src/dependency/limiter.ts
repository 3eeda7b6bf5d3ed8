import type { Classification } from '../classify/verdict.js';
import { Throttle } from '../control/throttle.js';
import type { Caller, Evidence } from './caller.js';
import type { DependencySettings } from './options.js';
import type { Permit } from './permit.js';
import { VANISHED_MS, WaitQueue } from './wait-queue.js';

const MAX_QUEUED = 100_000;

/** Holds attempts back for `maxConcurrent` and `throttle`, in order. */
export class Limiter {
  /** Retries go before first attempts, since each holds a token that others may be waiting for. */
  readonly retries = new WaitQueue();
  readonly firsts = new WaitQueue();
  readonly #settings: DependencySettings;
  /** When each running attempt must be over. One that is long past it has vanished with its Workers request. */
  readonly #running = new Map<Permit, number>();
  #throttle: Throttle | undefined;

  constructor(settings: DependencySettings) {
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
    const { maxConcurrent = Infinity, clock } = this.#settings;
    const now = clock.now();
    if (!this.size && this.#throttle?.isStale(now)) this.reset();
    if (this.#running.size >= maxConcurrent) {
      const [oldest, overAt] = this.#running.entries().next().value as [Permit, number];
      if (now < overAt + VANISHED_MS) return Infinity;
      this.#running.delete(oldest);
    }
    return Math.max(0, this.pausedMs(now));
  }

  /** Whether a failure slows the pace. A 409 that asks for a wait speaks of one key, and not of the server. */
  isSlowedBy(permit: Permit, verdict: Classification | undefined): boolean {
    if (!this.#throttle || !verdict || verdict.status === 409 || verdict.kind === 'permanent') return false;
    return !!(verdict.throttled || (verdict.retryAfterMs && !permit.replica));
  }

  occupy(permit: Permit, caller: Caller): void {
    const { startedAt } = permit;
    if (this.#settings.maxConcurrent)
      this.#running.set(permit, startedAt + Math.min(caller.nextTimeoutMs(), caller.remainingMs()));
    this.#throttle?.onSend(startedAt);
  }

  vacate(permit: Permit, { verdict, quotaWaitMs }: Evidence): void {
    const throttle = this.#throttle;
    this.#running.delete(permit);
    if (!throttle) return;
    const now = this.#settings.clock.now();
    if (this.isSlowedBy(permit, verdict)) throttle.onRefused(now, permit.startedAt, verdict?.retryAfterMs);
    else if (!verdict) throttle.onAccepted(permit.startedAt);
    if (quotaWaitMs) throttle.pauseUntil(now + quotaWaitMs);
  }
}
