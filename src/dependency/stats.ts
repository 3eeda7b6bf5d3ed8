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

/** What a dependency tells its policy's `onEvent`. */
export type DependencyEvent =
  /** A policy, or an origin's state, has been made. `stats` lasts as long as it does, so it can be held weakly. */
  | { type: 'created'; protocol: 'http' | 'grpc' | undefined; stats: () => PolicyStats }
  /** The circuit changed state. */
  | { type: 'state'; state: CircuitState }
  /** A partition's circuit changed state. Its name may be a credential, so the event does not give it. */
  | { type: 'partition'; state: CircuitState }
  /** The circuit of the target at `index` in the list changed state. */
  | { type: 'target'; index: number; state: CircuitState }
  /** The policy has lost its fleet and uses its own state, or has joined it again. */
  | { type: 'fleet'; state: 'local' | 'shared'; error?: unknown };
