const STEP_MS = 250;
const STEPS_A_SECOND = 1000 / STEP_MS;
const LONGEST_WATCH_MS = 600_000;
/** The share of new calls that must be normal. */
const BACK_SHARE = 0.9;

/** Watches the traffic that follows a fault. */
export class Recovery {
  readonly #fromMs: number;
  readonly #steps: { calls: number; normal: number; requests: number }[];

  constructor(fromMs: number, toMs: number) {
    const length = Math.floor(Math.min(toMs - fromMs, LONGEST_WATCH_MS) / STEP_MS);
    this.#fromMs = fromMs;
    this.#steps = Array.from({ length }, () => ({ calls: 0, normal: 0, requests: 0 }));
  }

  count(what: 'calls' | 'normal' | 'requests', atMs: number): void {
    const step = atMs >= this.#fromMs && this.#steps[Math.floor((atMs - this.#fromMs) / STEP_MS)];
    if (step) step[what]++;
  }

  busiestSecond(): number {
    const seconds = this.#steps.map((_, index) => this.#steps.slice(index, index + STEPS_A_SECOND));
    return Math.max(...seconds.map((steps) => steps.reduce((sum, { requests }) => sum + requests, 0)));
  }

  /** Infinity unless the run ends with a second or more of calls that are normal, and not merely absent. */
  backMs(): number {
    const steps = this.#steps.findLastIndex(({ calls, normal }) => normal < BACK_SHARE * calls) + 1;
    const rest = this.#steps.slice(steps);
    return !steps || (rest.length >= STEPS_A_SECOND && rest.some(({ normal }) => normal)) ? steps * STEP_MS : Infinity;
  }
}
