/** Each bin is this much wider than the last, so a quantile is within 1%. */
const STEP = Math.log(1.02);
/** The last bin begins at two hours. */
const BINS = 800;

/** Latencies, in constant memory. */
export class Histogram {
  readonly #bins = new Float64Array(BINS);
  #count = 0;

  add(ms: number): void {
    (this.#bins[Math.min(BINS - 1, Math.round(Math.log1p(ms) / STEP))] as number)++;
    this.#count++;
  }

  merge(other: Histogram): void {
    for (const [bin, count] of other.#bins.entries()) (this.#bins[bin] as number) += count;
    this.#count += other.#count;
  }

  /** `endless` counts further samples that never came. */
  quantile(share: number, endless = 0): number | null {
    let left = Math.floor(share * (this.#count + endless));
    const bin = this.#bins.findIndex((count) => {
      left -= count;
      return left < 0;
    });
    return bin >= 0 ? Math.expm1(bin * STEP) : endless ? Infinity : null;
  }
}
