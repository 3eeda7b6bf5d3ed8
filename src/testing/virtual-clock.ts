import { aLimit, anAmount, check } from '../control/check.js';
import type { Clock } from '../control/system.js';
import { abortReason } from '../engine/signals.js';
import { type Timer, TimerHeap } from './timer-heap.js';

/** A clock that moves only when told to. Pass it as the `clock` option. */
export interface VirtualClock extends Clock {
  /** Timers that are set and have not fired. */
  readonly pending: number;
  /** Resolves when the clock has moved `ms` on, or rejects with the signal's reason. */
  sleep(ms: number, signal?: AbortSignal): Promise<void>;
  /** Moves `ms` on. Timers fire in order, and the promises that each settles run before the next. */
  advance(ms: number): Promise<void>;
  /** Moves from timer to timer until `work` settles, and settles as it does. */
  run<T>(work: PromiseLike<T> | (() => T | PromiseLike<T>)): Promise<T>;
}

/** Options of `virtualClock`. */
export interface VirtualClockOptions {
  /** One `run` or `advance` throws after firing so many timers, since its work is taken to be endless. Default 10 million. */
  maxTimers?: number;
}

/** Taken at import, before a test can fake it. */
const { setImmediate: realSetImmediate } = globalThis;

/** Calls back once every promise that can run has run. `setTimeout` would cost a millisecond or more each time. */
function afterPromises(callback: () => void): void {
  if (realSetImmediate) realSetImmediate(callback);
  else {
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => {
      port1.close();
      callback();
    };
    port2.postMessage(0);
  }
}

/** Makes a virtual clock, at time 0. */
export function virtualClock({ maxTimers = 10_000_000 }: VirtualClockOptions = {}): VirtualClock {
  const timers = new TimerHeap();
  /** Runs that have no timer to fire, and wait for real work to set one. */
  const idle = new Set<() => void>();
  let now = 0;
  let order = 0;

  function setTimer(callback: () => void, ms: number): () => void {
    const timer: Timer = { at: now + Math.max(0, ms), order: order++, callback, index: -1 };
    timers.add(timer);
    if (idle.size) resumeIdle();
    return () => timers.remove(timer);
  }

  function resumeIdle(): void {
    for (const step of idle) afterPromises(step);
    idle.clear();
  }

  const fireUntil = (isDone: () => boolean): Promise<void> =>
    new Promise((resolve, reject) => {
      let fired = 0;
      afterPromises(function step() {
        const timer = timers.first;
        try {
          if (isDone()) return resolve();
          if (!timer) return void idle.add(step);
          if (++fired > maxTimers) throw new Error(`secondwind: the work is unfinished after ${maxTimers} timers`);
          timers.remove(timer);
          now = timer.at;
          timer.callback();
          afterPromises(step);
        } catch (error) {
          reject(error);
        }
      });
    });

  return {
    now: () => now,
    setTimer,
    get pending() {
      return timers.size;
    },
    sleep: (ms, signal) => sleepOn({ setTimer }, ms, signal),
    async advance(ms) {
      check('ms', ms, anAmount);
      const end = now + ms;
      await fireUntil(() => (timers.first?.at ?? Infinity) > end);
      now = Math.max(now, end);
    },
    async run(work) {
      let isSettled = false;
      const result = Promise.resolve(typeof work === 'function' ? work() : work);
      const onSettled = (): void => {
        isSettled = true;
        resumeIdle();
      };
      result.then(onSettled, onSettled);
      await fireUntil(() => isSettled);
      return result;
    },
  };
}

/** Sleeps on any clock. Infinity ends only by the signal. */
export const sleepOn = (clock: Pick<Clock, 'setTimer'>, ms: number, signal?: AbortSignal | null): Promise<void> =>
  new Promise((resolve, reject) => {
    check('ms', ms, aLimit);
    if (signal?.aborted) return reject(abortReason(signal));
    const onAbort = (): void => {
      cancel?.();
      reject(abortReason(signal as AbortSignal));
    };
    const onTime = (): void => {
      signal?.removeEventListener('abort', onAbort);
      resolve();
    };
    const cancel = ms < Infinity ? clock.setTimer(onTime, ms) : undefined;
    signal?.addEventListener('abort', onAbort, { once: true });
  });
