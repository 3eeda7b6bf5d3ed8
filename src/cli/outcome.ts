import type { Check, SimulationResult } from '../sim/index.js';

/** A result with its checks, or else an error. */
export interface Outcome {
  readonly result?: SimulationResult;
  readonly checks: readonly Check[];
  readonly error?: string;
}
