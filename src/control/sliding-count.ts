const SLICES = 20;

/** Counts events over the last `windowMs`, in constant memory. An event leaves up to a twentieth of a window late. */
export class SlidingCount {
  readonly #sliceMs: number;
  readonly #counts = new Float64Array(SLICES + 1);
  #slice = -Infinity;
  #index = 0;
  #total = 0;

  constructor(windowMs: number) {
    this.#sliceMs = windowMs / SLICES;
  }

  /** Adds `count` events at `now`, and returns the window's total. */
  add(now: number, count: number): number {
    const counts = this.#counts;
    const slice = Math.floor(now / this.#sliceMs);
    for (let passed = Math.min(slice - this.#slice, counts.length); passed > 0; passed--) {
      this.#index = (this.#index + 1) % counts.length;
      this.#total -= counts[this.#index] as number;
      counts[this.#index] = 0;
    }
    this.#slice = slice;
    (counts[this.#index] as number) += count;
    this.#total += count;
    return this.#total;
  }
}
