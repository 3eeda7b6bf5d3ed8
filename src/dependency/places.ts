import type { Permit } from './permit.js';
import { VANISHED_MS } from './wait-queue.js';

/** A queue of calls that is waiting for a place. */
export interface Waiting {
  /** Wakes its first call, and says false if it has none that could go now. */
  offerPlace(): boolean;
}

/** The places of `maxConcurrent`, which a policy's partitions share and are offered in turn. */
export class Places {
  readonly #count: number;
  /** When each running attempt must be over. One that is long past it has vanished with its Workers request. */
  readonly #running = new Map<Permit, number>();
  readonly #waiting = new Set<Waiting>();

  constructor(count: number) {
    this.#count = count;
  }

  /** Whether a place is free. If none is, `waiting` will be offered one. */
  isFreeFor(waiting: Waiting | undefined, now: number): boolean {
    if (this.#running.size < this.#count) return true;
    const [oldest, overAt] = this.#running.entries().next().value as [Permit, number];
    if (now >= overAt + VANISHED_MS) return this.#running.delete(oldest);
    if (waiting) this.#waiting.add(waiting);
    return false;
  }

  occupy(permit: Permit, overAt: number): void {
    this.#running.set(permit, overAt);
  }

  vacate(permit: Permit): void {
    this.#running.delete(permit);
    this.#offer();
  }

  /** Its last call has left, perhaps without the place that it was offered. */
  withdraw(waiting: Waiting): void {
    this.#waiting.delete(waiting);
    if (this.#running.size < this.#count) this.#offer();
  }

  #offer(): void {
    for (const waiting of this.#waiting) {
      this.#waiting.delete(waiting);
      if (waiting.offerPlace()) return;
    }
  }
}
