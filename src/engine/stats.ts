import type { CircuitState } from '../control/circuit.js';

/** A policy's counts since it was made. */
export interface Counts {
  calls: number;
  successes: number;
  /** Calls that ended without success, refused ones included. */
  failures: number;
  /** Calls that ended before their first attempt because of the breaker or overload. */
  refused: number;
  attempts: number;
  retries: number;
  hedges: number;
}

/** One of a policy's `targets`, now. */
export interface TargetStats {
  readonly target: unknown;
  readonly state: CircuitState;
  readonly inFlight: number;
}

/** A policy's counts since it was made, and its state now. */
export interface PolicyStats extends Readonly<Counts> {
  /** With `targets`, that of the healthiest. */
  readonly state: CircuitState;
  /** Retries on hand, if the budget says. */
  readonly tokens: number | undefined;
  /** Calls queued now. */
  readonly waiting: number;
  /** Set if the policy has `targets`. */
  readonly targets: readonly TargetStats[] | undefined;
}
