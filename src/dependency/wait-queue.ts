import { type Caller, type Wait, wait } from './caller.js';

/** A call that would make a queue longer than this gives up with `overload`. */
export const MOST_WAITERS = 200_000;

/** A head that has slept this far past its own timer is gone. */
export const VANISHED_MS = 1000;

/** However long a queue is, about this many of its calls wake each second to look at the head. */
const WAITERS_PER_SECOND = 1000;

/** One call's place in a queue. */
export class Place {
  readonly queue: WaitQueue;
  readonly caller: Caller;
  readonly joinedAt: number;
  /** When the call's own timer will make it ask again. A whole number, which takes less memory. */
  dueAt: number;
  ahead: Place | undefined;
  behind: Place | undefined;

  constructor(queue: WaitQueue, caller: Caller, now: number) {
    this.queue = queue;
    this.caller = caller;
    this.joinedAt = now;
    this.dueAt = Math.ceil(now);
  }
}

/**
 * Calls that wait their turn, first in first out. Each has a timer of its own, because on Workers a shared timer, like
 * any waiter, may vanish with the request that made it.
 */
export class WaitQueue {
  size = 0;
  #head: Place | undefined;
  #tail: Place | undefined;

  join(caller: Caller, now: number): Place {
    return this.#append(new Place(this, caller, now));
  }

  /** Whether it is this call's turn. Calls ahead of it that have vanished are dropped. */
  isNext(place: Place, now: number): boolean {
    place.dueAt = Math.ceil(now);
    // A call that was only late has been dropped as vanished.
    if (!this.#holds(place)) this.#append(place);
    while (this.#head && this.#head.dueAt + VANISHED_MS <= now) this.leave(this.#head);
    return place === this.#head;
  }

  /** Lets the call sleep for up to `ms`. Those behind look at the head now and then, and less often in a long queue. */
  wait(place: Place, now: number, ms: number): Wait {
    const sleepMs = Math.min(Math.max(ms, 1), VANISHED_MS * Math.ceil(this.size / WAITERS_PER_SECOND));
    place.dueAt = Math.ceil(now + sleepMs);
    return wait(sleepMs);
  }

  leave(place: Place): void {
    if (!this.#holds(place)) return;
    const { ahead, behind } = place;
    if (ahead) ahead.behind = behind;
    else this.#head = behind;
    if (behind) behind.ahead = ahead;
    else this.#tail = ahead;
    place.ahead = undefined;
    place.behind = undefined;
    this.size--;
    if (!ahead) this.wakeHead();
  }

  /** Has the head ask again. If it leaves, it wakes the next. */
  wakeHead(): void {
    this.#head?.caller.wake();
  }

  wakeAll(): void {
    for (let place = this.#head; place; place = place.behind) place.caller.wake();
  }

  #holds(place: Place): boolean {
    return place === this.#head || !!place.ahead;
  }

  #append(place: Place): Place {
    place.ahead = this.#tail;
    if (this.#tail) this.#tail.behind = place;
    else this.#head = place;
    this.#tail = place;
    this.size++;
    return place;
  }
}
