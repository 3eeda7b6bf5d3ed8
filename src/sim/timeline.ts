import { Histogram } from './histogram.js';

/** One slice of a run. Success and latency are those of the calls that began in it (in a batch, ended), or else null. */
export interface Moment extends Readonly<Record<'success' | 'p50Ms' | 'p99Ms', number | null>> {
  readonly fromMs: number;
  readonly toMs: number;
  readonly callsPerSecond: number;
  /** As the server sees them. */
  readonly requestsPerSecond: number;
  /** Successes so far. */
  readonly successes: number;
  /** The share of clients whose breaker was not closed. */
  readonly open: number;
}

const MOST_SLICES = 256;

class Slice {
  calls = 0;
  requests = 0;
  ended = 0;
  successes = 0;
  open = 0;
  readonly latency = new Histogram();
}

/** A run over time. Slices double in length as it goes on, so that their number stays bounded. */
export class Timeline {
  sliceMs = 125;
  #slices: Slice[] = [];

  at(ms: number): Slice {
    while (ms >= MOST_SLICES * this.sliceMs) this.#coarsen();
    const index = Math.floor(ms / this.sliceMs);
    while (this.#slices.length <= index) this.#slices.push(new Slice());
    return this.#slices[index] as Slice;
  }

  moments(): Moment[] {
    const { sliceMs } = this;
    let soFar = 0;
    return this.#slices.map(({ calls, requests, ended, successes, open, latency }, index) => ({
      fromMs: index * sliceMs,
      toMs: (index + 1) * sliceMs,
      callsPerSecond: (1000 * calls) / sliceMs,
      requestsPerSecond: (1000 * requests) / sliceMs,
      success: ended ? successes / ended : null,
      // biome-ignore lint/suspicious/noAssignInExpressions: a running total
      successes: (soFar += successes),
      p50Ms: latency.quantile(0.5),
      p99Ms: latency.quantile(0.99),
      open,
    }));
  }

  #coarsen(): void {
    this.sliceMs *= 2;
    this.#slices = this.#slices.filter((slice, index, slices) => {
      const earlier = slices[index - 1];
      if (!earlier || index % 2 === 0) return true;
      earlier.calls += slice.calls;
      earlier.requests += slice.requests;
      earlier.ended += slice.ended;
      earlier.successes += slice.successes;
      earlier.open = (earlier.open + slice.open) / 2;
      earlier.latency.merge(slice.latency);
      return false;
    });
  }
}
