const WARM_UP = 20;
/** The window is as long as it takes to hold so many samples above the quantile. */
const SAMPLES_ABOVE = 12;

/** A quantile of the latest latencies, in constant memory. */
export class LatencyQuantile {
  /** Infinity until the warm-up is over. */
  estimateMs = Infinity;
  readonly #quantile: number;
  readonly #samples: number[] = [];
  #count = 0;

  constructor(quantile: number) {
    this.#quantile = quantile;
  }

  add(ms: number): void {
    const samples = this.#samples;
    samples[this.#count++ % Math.ceil(WARM_UP + SAMPLES_ABOVE / (1 - this.#quantile))] = ms;
    // Sorting ten times a window keeps the cost of a sample flat.
    if (this.#count < WARM_UP || this.#count % Math.ceil(samples.length / 10)) return;
    this.estimateMs = new Float64Array(samples).sort()[Math.floor(this.#quantile * samples.length)] as number;
  }
}
