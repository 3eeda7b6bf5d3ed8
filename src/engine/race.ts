import { ignore } from '../control/observe.js';
import type { Clock } from '../control/system.js';

/** What a race rejects with when its work has been cut short. */
export class Cut {
  readonly by: 'timeout' | 'deadline' | 'abort' | 'hedge';

  constructor(by: Cut['by']) {
    this.by = by;
  }
}

/** A timer that fires late gives the work as long again, up to this, to show an answer that has already arrived. */
const LONGEST_GRACE_MS = 100;
const MOST_GRACES = 3;

/** One piece of work against a time limit and an abort. `Promise.race` would leak, and lose the caller's stack. */
export class Race {
  readonly promise: Promise<unknown>;
  readonly #clock: Clock;
  #resolve!: (value: unknown) => void;
  #reject!: (error: unknown) => void;
  #cancelTimer = ignore;

  constructor(clock: Clock, limitMs: number, limit: 'timeout' | 'deadline') {
    this.#clock = clock;
    this.promise = new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
    if (limitMs < Infinity) this.#setTimer(limitMs, limit, MOST_GRACES);
  }

  run(work: Promise<unknown>): Promise<unknown> {
    // V8 follows a promise's own `resolve` to whoever awaits it, so an error thrown in the work shows its caller.
    work.then(this.#resolve, this.#reject);
    return this.promise;
  }

  /** Does nothing if the work has settled. */
  cut(by: Cut['by']): void {
    this.#reject(new Cut(by));
  }

  end(): void {
    this.#cancelTimer();
  }

  #setTimer(ms: number, limit: 'timeout' | 'deadline', gracesLeft: number): void {
    const dueAt = this.#clock.now() + Math.ceil(ms);
    this.#cancelTimer = this.#clock.setTimer(() => {
      // After the event loop has been busy, timers run before the sockets are read.
      const lateMs = this.#clock.now() - dueAt;
      if (lateMs >= 1 && gracesLeft) this.#setTimer(Math.min(lateMs, LONGEST_GRACE_MS), limit, gracesLeft - 1);
      else this.cut(limit);
    }, ms);
  }
}
