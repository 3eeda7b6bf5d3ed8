import { ignore } from '../control/observe.js';
import { systemClock } from '../control/system.js';

/** Counts the work that a shutdown must wait for. */
export class Activity {
  #count = 0;
  #waiters: (() => void)[] = [];

  /** Returns the function that ends this piece of work. Calling that again does nothing. */
  begin(): () => void {
    let isEnded = false;
    this.#count++;
    return () => {
      if (isEnded) return;
      isEnded = true;
      if (--this.#count === 0 && this.#waiters.length) for (const wake of this.#waiters.splice(0)) wake();
    };
  }

  /** Resolves once no work is left. */
  async drain(): Promise<void> {
    if (!this.#count) return;
    // The work's own timers would let the process exit under the caller's `await`.
    const letExit = systemClock.setTimer(ignore, Infinity);
    await new Promise<void>((wake) => this.#waiters.push(wake));
    letExit();
  }
}
