// What all copies of the library in a process share, so that a call can tell what the calls inside it came to.
import type { Explanation } from './explanation.js';

/**
 * What it would risk to do a call's work again, some other way or in a new call. A `keyed` effect is safe to repeat
 * under the caller's own key. An `unprotected` one is not: the call is not idempotent, or its key was made for it alone.
 */
export type Effect = 'none' | 'keyed' | 'unprotected';

export const worseOf = (one: Effect, other: Effect): Effect =>
  one === 'none' || other === 'unprotected' ? other : one;

/** A call that has given up. */
export interface Ending {
  readonly explanation: Explanation;
  /** Its place in the order in which calls began. */
  readonly serial: number;
  readonly effect: Effect;
}

/** What is known of the calls that ended with one error or value. Several may share one, such as an abort reason. */
export interface Trace {
  /** That of the latest. */
  readonly ending: Ending | undefined;
  /** What `explain` shows: the latest explanation, made as wary as any earlier one. */
  readonly explanation: Explanation | undefined;
  /** For each effect, the serial of the latest call that may have had it. 0 if none may. */
  readonly keyedSerial: number;
  readonly unprotectedSerial: number;
}

/** A call that an attempt is known to have made. */
export interface NestedCall {
  readonly serial: number;
  /** The effect that it may have had, without anyone knowing whether it did. */
  unsettledEffect(): Effect;
  /** How it ended, if it gave up with this failure. */
  endingWith(failure: unknown): Ending | undefined;
}

/** The request that a server is handling, as the calls made for it see it. */
export interface Inbound {
  /** The request's caller does the retrying. */
  readonly triesOnce: boolean;
  /** Set if the request's deadline, and its caller's leaving, cancel the calls. */
  readonly cancellation: AbortSignal | undefined;
  /** The time that a call keeps back once it has timed out, so that its answer reaches the caller. */
  readonly reserveMs: number;
  /** The time until the caller stops waiting. */
  waitingMs(): number;
  onGiveUp(explanation: Explanation): void;
}

interface Registry {
  /** Calls begun so far. */
  calls: number;
  /** The attempt whose operation is running at this moment, before its first `await`. */
  running: { adopt(call: NestedCall): void } | undefined;
  readonly traces: WeakMap<object, Trace>;
  /** The traces of strings and other primitives, which cannot be held weakly. The oldest comes first. */
  readonly primitiveTraces: Map<unknown, Trace>;
  /** The latest serial of an unprotected effect whose trace has been dropped from `primitiveTraces`. */
  forgottenSerial: number;
  /** The traces of responses that a client rebuilds, by the tag in their header. The oldest comes first. */
  readonly taggedTraces: Map<string, Trace>;
  /** Set by `retryContext`. */
  findInbound: (() => Inbound | undefined) | undefined;
}

/** A change to the registry's shape needs a new number. */
const REGISTRY = /* @__PURE__ */ Symbol.for('secondwind.registry.2');

let shared: Registry | undefined;

export const registry = (): Registry => shared ?? findOrMake();

function findOrMake(): Registry {
  const holder = globalThis as { [REGISTRY]?: Registry };
  holder[REGISTRY] ??= {
    calls: 0,
    running: undefined,
    traces: new WeakMap(),
    primitiveTraces: new Map(),
    forgottenSerial: 0,
    taggedTraces: new Map(),
    findInbound: undefined,
  };
  shared = holder[REGISTRY];
  return shared;
}
