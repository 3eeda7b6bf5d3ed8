/** A failure, judged on two separate questions: could it succeed later, and could it have been applied. */
export interface Classification {
  /**
   * `transient` and `unknown` failures are retried. `permanent` and `aborted` ones are not.
   * `already-retried` is transient, but another layer has given up on it.
   */
  readonly kind: 'transient' | 'unknown' | 'already-retried' | 'permanent' | 'aborted';
  /** False only where the failure proves that the operation had no effect. */
  readonly mayHaveApplied: boolean;
  /** The dependency is up, and asks for fewer calls. */
  readonly throttled?: boolean;
  /** The wait that the server asked for. */
  readonly retryAfterMs?: number;
  /** The HTTP status, if there is one. */
  readonly status?: number;
}

/** Anything thrown. Classification reads fields by name and imports no driver. */
// biome-ignore lint/suspicious/noExplicitAny: the fields of other libraries' errors have no common type
export type Fields = Record<PropertyKey, any>;

const NOT_APPLIED: Classification = { kind: 'transient', mayHaveApplied: false };
export const MAYBE_APPLIED: Classification = { kind: 'transient', mayHaveApplied: true };
export const PERMANENT: Classification = { kind: 'permanent', mayHaveApplied: true };
export const ABORTED: Classification = { kind: 'aborted', mayHaveApplied: true };

/** The attempt ended before anything was sent, and the server is not to blame. */
export const NOT_SENT: Classification = { kind: 'aborted', mayHaveApplied: false };
export const UNKNOWN: Classification = { kind: 'unknown', mayHaveApplied: true };

/**
 * Where any copy of the library finds our own errors' verdicts and, on the global object, the state that copies share.
 * A change to the shape of either needs a new number.
 */
export const SECONDWIND: unique symbol = /* @__PURE__ */ Symbol.for('secondwind.1');

/** A family's patterns, tried in this order. */
export type Table = readonly [maybeApplied: RegExp, notApplied: RegExp | undefined, permanent: RegExp];

export const lookUp = (table: Table, text: unknown): Classification | undefined =>
  [MAYBE_APPLIED, NOT_APPLIED, PERMANENT].find((_, column) => typeof text === 'string' && table[column]?.test(text));
