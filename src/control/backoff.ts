import type { Random } from './system.js';

/** How a wait is drawn from below its ceiling. */
export type Jitter = 'full' | 'equal' | 'decorrelated' | 'none';

/** The user's options. One that is not set has its default. */
export interface BackoffSettings {
  readonly baseDelayMs?: number;
  readonly factor?: number;
  readonly maxDelayMs?: number;
  readonly jitter?: Jitter;
  readonly random: Random;
}

const BASE_DELAY_MS = 500;

/** Whether the user has left the backoff to us. */
export const isDefaultBackoff = ({ baseDelayMs, factor, maxDelayMs, jitter }: BackoffSettings): boolean =>
  (baseDelayMs ?? factor ?? maxDelayMs ?? jitter) === undefined;

/** The wait before retry `index`, counted from 0. Only decorrelated jitter reads the `previous` wait. */
export function backoffMs(settings: BackoffSettings, index: number, previous?: number): number {
  const { baseDelayMs = BASE_DELAY_MS, factor = 2, maxDelayMs = 30_000, jitter = 'full', random } = settings;
  const previousMs = previous ?? baseDelayMs;
  if (jitter === 'decorrelated') return Math.min(maxDelayMs, baseDelayMs + random() * (3 * previousMs - baseDelayMs));
  // The power overflows in an endless call, and 0 × Infinity is NaN.
  const ceiling = Math.min(maxDelayMs, baseDelayMs * factor ** index || 0);
  return ceiling * (jitter === 'none' ? 1 : jitter === 'full' ? random() : (1 + random()) / 2);
}

const WIDEST_SPREAD_MS = 5000;

/** Gives a wait above the server's floor. One that is below it or close to it is drawn afresh, to spread the callers. */
export function aboveFloor(settings: BackoffSettings, delayMs: number, floorMs: number, remainingMs: number): number {
  if (settings.jitter === 'none') return Math.max(delayMs, floorMs);
  const spreadMs = Math.max(Math.min(floorMs / 2, WIDEST_SPREAD_MS), settings.baseDelayMs ?? BASE_DELAY_MS);
  // Jitter must not push a wait that fits past the deadline. Timers may fire up to 1 ms early.
  const jitterMs = settings.random() * Math.min(spreadMs, (remainingMs - floorMs) / 2);
  return delayMs > floorMs + spreadMs ? delayMs : floorMs + jitterMs + 1;
}
