import type { Call } from './call.js';
import type { Reason } from './explain.js';

/** A call that would make a queue longer than this gives up with `overload`. */
export const MOST_WAITERS = 200_000;

/** A head that has slept this far past its own timer is gone. */
export const VANISHED_MS = 1000;

/** Asked whether a queued call may go. A number is the longest time to sleep before asking again. */
export type Ask = (isNext: boolean, waitedMs: number) => true | Reason | number;

/**
 * Calls that wait their turn, first in first out, each with the time at which its timer is due.
 * Each has a timer of its own: on Workers a shared one, like any waiter, may vanish with the request that made it.
 */
export class WaitQueue extends Map<Call, number> {
  /** A live iterator finds the next head in constant time, where a fresh one would step over every deleted entry. */
  #cursor: Iterator<Call, undefined> | undefined;
  #head: Call | undefined;

  /** Gives `undefined` once the call may go, or the reason for which it must stop. */
  async wait(call: Call, ask: Ask): Promise<Reason | undefined> {
    if (this.size >= MOST_WAITERS) return 'overload';
    const { clock } = call.settings;
    const joinedAt = clock.now();
    try {
      for (let now = joinedAt; ; now = clock.now()) {
        this.set(call, now);
        while (!((this.get(this.#head as Call) as number) + VANISHED_MS > now)) this.#leave(this.#head);
        const answer = call.interruption(now) ?? ask(call === this.#head, now - joinedAt);
        if (typeof answer !== 'number') return answer === true ? undefined : answer;
        // Those behind look at the head now and then, and less often in a long queue.
        const sleepMs = Math.min(Math.max(answer, 1), Math.max(VANISHED_MS, this.size));
        this.set(call, now + sleepMs);
        await call.sleepFor(sleepMs);
      }
    } finally {
      this.#leave(call);
    }
  }

  /** Has the head ask again. If it leaves, it wakes the next. */
  wake(): void {
    this.#head?.wake?.();
  }

  #leave(call: Call | undefined): void {
    this.delete(call as Call);
    if (call !== this.#head) return;
    if (!call) this.#cursor = this.keys();
    this.#head = this.#cursor?.next().value;
    this.wake();
  }
}
