import type { CircuitState } from '../control/circuit.js';
import type { AttemptRecord, Explanation } from './explain.js';
import type { PolicyStats } from './stats.js';

/** An event without the policy's name. */
export type EventDetail =
  /** A policy, or an origin's state, has been made. `stats` lasts as long as it does, so it can be held weakly. */
  | { type: 'created'; protocol: 'http' | 'grpc' | undefined; stats: () => PolicyStats }
  /** An attempt is starting. */
  | { type: 'attempt'; attempt: number }
  /** An attempt failed. */
  | ({ type: 'failure' } & AttemptRecord)
  /** A wait before the next attempt is starting. */
  | { type: 'retry'; attempt: number; delayMs: number }
  /** The attempt that starts next is a copy of one that is still running. */
  | { type: 'hedge'; attempt: number }
  /** The call succeeded. */
  | { type: 'success'; attempts: number; durationMs: number }
  /** The call ended without success. */
  | ({ type: 'give-up'; durationMs: number } & Explanation)
  /** The circuit changed state. */
  | { type: 'state'; state: CircuitState }
  /** The circuit of the target at `index` in the list changed state. */
  | { type: 'target'; index: number; state: CircuitState }
  /** The policy has lost its fleet and uses its own state, or has joined it again. */
  | { type: 'fleet'; state: 'local' | 'shared'; error?: unknown }
  /** `onRetry` or `reconcile` threw. */
  | { type: 'hook-error'; error: unknown };

/** Everything that `onEvent` is told. `policy` is the policy's name, or for `createFetch` the origin. */
export type PolicyEvent = EventDetail & { policy: string | undefined };

export interface Listener {
  readonly name?: string;
  readonly onEvent?: (event: PolicyEvent) => unknown;
}

export const ignore = (): void => {};

/** Calls an observer without waiting for it, and without letting it change the outcome. */
export const observe = async <T>(observer: (info: T) => unknown, info: T): Promise<unknown> => observer(info);

/** On the success path, test `onEvent` first, so that no event is built without a listener. */
export function emit({ name, onEvent }: Listener, detail: EventDetail): void {
  if (onEvent) observe(onEvent, { policy: name, ...detail }).catch(ignore);
}
