import { isResponse } from '../classify/status.js';
import { headerReader, serverWaitMs } from '../classify/wait-headers.js';
import { Throttle } from '../control/throttle.js';
import type { Attempt } from './attempt.js';
import type { Call } from './call.js';
import type { Reason } from './explain.js';
import type { PolicySettings } from './policy-options.js';
import { VANISHED_MS, WaitQueue } from './wait-queue.js';

const MAX_QUEUED = 100_000;

/** Holds attempts back for `maxConcurrent` and `throttle`, in order. */
export class Limiter {
  /** Retries go before first attempts, since each holds a token that others may be waiting for. */
  readonly queues = [new WaitQueue(), new WaitQueue()] as const;
  readonly #settings: PolicySettings;
  /** When each running attempt must be over. One that is long past it has vanished with its Workers request. */
  readonly #running = new Map<Attempt, number>();
  #throttle: Throttle | undefined;

  constructor(settings: PolicySettings) {
    this.#settings = settings;
    this.reset();
  }

  get size(): number {
    return this.queues[0].size + this.queues[1].size;
  }

  reset(): void {
    if (this.#settings.throttle) this.#throttle = new Throttle();
  }

  /** The time until another attempt may start: 0 for now, Infinity for when one ends. */
  dueInMs(): number {
    const { maxConcurrent = Infinity, clock } = this.#settings;
    const now = clock.now();
    if (!this.size && this.#throttle?.isStale(now)) this.reset();
    if (this.#running.size >= maxConcurrent) {
      const [oldest, overAt] = this.#running.entries().next().value as [Attempt, number];
      if (now < overAt + VANISHED_MS) return Infinity;
      this.#running.delete(oldest);
    }
    return Math.max(0, (this.#throttle?.readyAt ?? now) - now);
  }

  /** Queues the call until it is next and may start, and then gives the answer of `enter`. */
  async awaitTurn(call: Call, isBlocked: () => boolean, enter: () => boolean): Promise<Reason | undefined> {
    if (this.size >= (this.#settings.maxQueued ?? MAX_QUEUED)) return 'overload';
    const [retries, firsts] = this.queues;
    const reason = await (call.attempts ? retries : firsts).wait(call, (isNext) => {
      const pausedMs = (this.#throttle?.readyAt ?? -Infinity) - call.settings.clock.now();
      if (isBlocked()) return 'circuit-open';
      if (pausedMs > call.settings.maxRetryAfterMs) return 'retry-after';
      if (pausedMs >= call.timeLeft()) return 'deadline';
      return isNext && (call.attempts || !retries.size) ? this.dueInMs() || enter() || 'circuit-open' : Infinity;
    });
    if (call.attempts) firsts.wake();
    return reason;
  }

  /** Whether the attempt's failure slows the pace. A 409 that asks for a wait speaks of one key, and not of the server. */
  wasThrottled(attempt: Attempt | undefined): boolean {
    const verdict = attempt?.verdict;
    if (!this.#throttle || !verdict || verdict.status === 409 || verdict.kind === 'permanent') return false;
    return !!(verdict.throttled || (verdict.retryAfterMs && !attempt.replica));
  }

  occupy(attempt: Attempt): void {
    const { call } = attempt;
    const now = this.#settings.clock.now();
    if (this.#settings.maxConcurrent) this.#running.set(attempt, Math.min(now + call.nextTimeoutMs(), call.deadlineAt));
    this.#throttle?.onSend(now);
  }

  vacate(attempt: Attempt): void {
    const { verdict, result, ordinal, startedAt } = attempt;
    const throttle = this.#throttle;
    this.#running.delete(attempt);
    if (!throttle || !ordinal) return;
    const now = this.#settings.clock.now();
    if (this.wasThrottled(attempt)) throttle.onRefused(now, startedAt, verdict?.retryAfterMs);
    else if (!verdict) {
      throttle.onAccepted(startedAt);
      if (!isResponse(result)) return;
      const header = headerReader(result.headers);
      // On a success, `Retry-After` is about polling. Only a spent quota counts.
      const quotaMs = serverWaitMs((name) => (/retry/.test(name) ? '' : header(name)), false);
      if (quotaMs) throttle.pauseUntil(now + quotaMs);
    }
  }
}
