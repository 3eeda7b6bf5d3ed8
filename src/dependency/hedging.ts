import { aCount, anAmount, numberThat, type Rules, withOptions } from '../control/check.js';
import { LatencyQuantile } from '../control/latency.js';

/** Options of `hedge`. */
export interface HedgeOptions {
  /** A copy goes when an attempt outlasts this quantile of recent successes. At most 0.999. Default 0.95. */
  quantile?: number;
  /** A fixed wait in place of the quantile. With 0, the copies go at once. Default none. */
  delayMs?: number;
  /** Copies of one attempt. They count towards `maxAttempts`. Default 1. */
  maxHedges?: number;
  /** Copies allowed for each attempt, over time. Default 0.1. */
  maxExtraLoad?: number;
}

export type HedgeSettings = HedgeOptions & Required<Omit<HedgeOptions, 'delayMs'>>;

/** The budget begins with what so many attempts earn. */
const HEAD_START = 100;
/** It holds what so many earn, and what those that are running have, as in a wide fan-out. */
const HEDGE_BURST = 500;

export function hedgeSettings(option: true | HedgeOptions): HedgeSettings {
  const rules: Rules<HedgeOptions> = {
    quantile: numberThat((share) => share > 0 && share <= 0.999, 'above 0 and at most 0.999'),
    delayMs: anAmount,
    maxHedges: aCount,
    maxExtraLoad: anAmount,
  };
  const defaults = { quantile: 0.95, maxHedges: 1, maxExtraLoad: 0.1 };
  return withOptions(defaults, option === true ? undefined : option, rules, 'hedge.');
}

/** When a dependency's attempts are slow enough to copy, and how many copies they have earned. */
export class Hedging {
  readonly settings: HedgeSettings;
  readonly #latency: LatencyQuantile;
  #running = 0;
  #credit: number;

  constructor(settings: HedgeSettings) {
    this.settings = settings;
    this.#latency = new LatencyQuantile(settings.quantile);
    this.#credit = Math.ceil(settings.maxExtraLoad * HEAD_START);
  }

  /** How long an attempt runs before it is copied. */
  get delayMs(): number {
    return this.settings.delayMs ?? this.#latency.estimateMs;
  }

  get hasCredit(): boolean {
    return this.#credit >= 1;
  }

  /** An attempt that may be copied is starting. */
  begin(): void {
    const { maxExtraLoad } = this.settings;
    this.#running++;
    this.#credit = Math.min(Math.ceil(maxExtraLoad * (HEDGE_BURST + this.#running)), this.#credit + maxExtraLoad);
  }

  spend(): void {
    this.#credit--;
  }

  /** `successMs` is how long it took, if it or a copy succeeded. */
  end(successMs: number | undefined): void {
    this.#running--;
    if (successMs !== undefined) this.#latency.add(successMs);
  }
}
