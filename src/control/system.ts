// The one file where real time and randomness enter. Globals are read at each use, so fake timers work.

/** A source of time. `virtualClock` from `secondwind/testing` is one. */
export interface Clock {
  /** Milliseconds since any fixed point. Never goes back. */
  now(): number;
  /** Calls `callback` once, `ms` from now, and returns a function that cancels it. */
  setTimer(callback: () => void, ms: number): () => void;
}

/** Gives a number from 0 up to, but not including, 1. */
export type Random = () => number;

/** The time and chance that a budget or a breaker must use, so that tests can control both. */
export interface Environment {
  readonly clock: Clock;
  readonly random: Random;
}

/** `setTimeout` fires at once from 2³¹ ms. */
const LONGEST_TIMER_MS = 2e9;

export const systemClock: Clock = {
  now: () => performance.now(),
  setTimer(callback, ms) {
    if (ms <= LONGEST_TIMER_MS) return clearTimeout.bind(undefined, setTimeout(callback, Math.ceil(ms)));
    let cancel = this.setTimer(() => {
      cancel = this.setTimer(callback, ms - LONGEST_TIMER_MS);
    }, LONGEST_TIMER_MS);
    return () => cancel();
  },
};

export const systemRandom: Random = () => Math.random();

/** Epoch milliseconds, only for reading dates that others wrote. */
export const wallTime = (): number => Date.now();

/** A UUID. Pages served over plain HTTP lack `crypto.randomUUID`, and get as many random bits in another shape. */
export const uuid = (): string => crypto.randomUUID?.() ?? crypto.getRandomValues(new Uint32Array(4)).join('-');

/** The real clock, with timers that do not keep the process alive. For upkeep, such as renewing a lease. */
export const backgroundClock: Clock = {
  now: () => performance.now(),
  setTimer(callback, ms) {
    const timer = setTimeout(callback, Math.min(Math.ceil(ms), LONGEST_TIMER_MS));
    // Only Node's timers are objects.
    timer.unref?.();
    return () => clearTimeout(timer);
  },
};
