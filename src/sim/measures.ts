/** What a run measured. Null means that the measure does not apply. */
export interface Measures {
  /** All the calls that began, measured or not. */
  readonly calls: number;
  /** All the requests that reached the server. */
  readonly requests: number;
  /** All the calls that count and succeeded, in the measured period or outside it. */
  readonly successes: number;
  /** The share of measured calls that succeeded. A fallback's answer is no success. */
  readonly success: number | null;
  /** Requests in the measured period, over those that its calls would need if none failed. */
  readonly load: number | null;
  /** The busiest second after the fault, over the normal rate. */
  readonly peak: number | null;
  /** The time after the fault until 90% of new calls succeed within 1 s. Infinity if the run ended first. */
  readonly backMs: number | null;
  /** The share of the breaker's refusals that came with no wait. */
  readonly immediate: number | null;
  /** How long measured calls took to succeed or fail. */
  readonly p50Ms: number | null;
  readonly p99Ms: number | null;
  readonly p999Ms: number | null;
  /** For a batch, when its last call ended. Infinity if the run gave up on it. */
  readonly tookMs: number | null;
}
