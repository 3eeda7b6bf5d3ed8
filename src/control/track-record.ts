import type { Clock } from './system.js';

const GAPS_AVERAGED = 30;
const LONGEST_GAP_MS = 1000;
/** When healthy calls come this close together, only some are timed, since reading the clock is a third of their cost. */
const BUSY_GAP_MS = 0.05;
const BUSY_CALLS_PER_READING = 16;
const SUCCESSES_AVERAGED = 20;
const RUNS_AVERAGED = 10;
/** So many successes in a row end a spell of trouble. */
export const SUCCESSES_OF_CALM = 20;
/** Successes and failures that began this far apart were no accident of timing. */
const OVERLAP_MS = 250;

const LONE = { quickMs: 50, successes: 10, sinceSuccessMs: 1000, run: 3 };

/** What a dependency has lately done. The default budget, breaker and backoff all read it, and none changes it. */
export class TrackRecord {
  /** The mean time between calls. */
  gapMs = 0;
  /** The mean time that a success takes. */
  successMs = 0;
  /** The time that the latest failure took. */
  failureMs = 0;
  /** Successes since the last failure. */
  successesInARow = 0;
  /** First attempts that have failed since the last success. */
  run = 0;
  /** When the first attempt of that run began. */
  runStartedAt = 0;
  /** The mean length of the recent runs. It is high where some calls always fail, such as one tenant's. */
  usualRun = 0;
  /** New calls are both succeeding and failing, so this is no blip that waiting would outlast. */
  isPartlyDown = false;
  /** The most calls that were under way at once while all was well. */
  healthyCalls = 1;
  successes = 0;
  lastSuccessAt = -Infinity;
  readonly #clock: Clock;
  #callsUnderWay = 0;
  #gapsSeen = 0;
  #lastCallAt = 0;
  #callsPerReading = 1;
  #unread = 0;
  #successesTimed = 0;
  #trouble: { readonly since: number; firstGoodStart: number; lastGoodStart: number } | undefined;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Whether the call that has just begun should have its attempt timed. */
  get wantsTiming(): boolean {
    return this.#unread === 0 || !!this.#trouble;
  }

  /** Whether the latest failure was a quick one, in the midst of successes. */
  isFailureLone(): boolean {
    const isQuick = this.failureMs <= Math.max(2 * this.successMs, LONE.quickMs);
    const isAmongSuccesses =
      this.successes > LONE.successes && this.#clock.now() - this.lastSuccessAt < LONE.sinceSuccessMs;
    return isQuick && isAmongSuccesses && this.run <= LONE.run;
  }

  beginCall(): void {
    this.#callsUnderWay++;
    if (!this.successes) this.#noteHealthyCalls();
    if (++this.#unread < this.#callsPerReading && !this.#trouble) return;
    const now = this.#clock.now();
    const gapMs = Math.min(now - this.#lastCallAt, LONGEST_GAP_MS) / this.#unread;
    if (this.#gapsSeen) this.gapMs += (gapMs - this.gapMs) * Math.min(1, this.#unread / this.#gapsSeen);
    this.#gapsSeen = Math.min(this.#gapsSeen + this.#unread, GAPS_AVERAGED);
    this.#callsPerReading = gapMs < BUSY_GAP_MS ? BUSY_CALLS_PER_READING : 1;
    this.#lastCallAt = now;
    this.#unread = 0;
  }

  endCall(): void {
    this.#callsUnderWay--;
  }

  /** `startedAt` is `undefined` for an attempt that was not timed. */
  addSuccess(startedAt: number | undefined): void {
    this.successes++;
    this.#noteHealthyCalls();
    this.usualRun += (this.run - this.usualRun) / RUNS_AVERAGED;
    this.run = 0;
    if (++this.successesInARow === SUCCESSES_OF_CALM) {
      this.#trouble = undefined;
      this.isPartlyDown = false;
    }
    if (startedAt === undefined) return;
    this.lastSuccessAt = this.#clock.now();
    this.#successesTimed = Math.min(this.#successesTimed + 1, SUCCESSES_AVERAGED);
    this.successMs += (this.lastSuccessAt - startedAt - this.successMs) / this.#successesTimed;
    const trouble = this.#trouble;
    if (!trouble || startedAt <= trouble.since) return;
    trouble.firstGoodStart = Math.min(trouble.firstGoodStart, startedAt);
    trouble.lastGoodStart = Math.max(trouble.lastGoodStart, startedAt);
  }

  /** A refusal for too many calls is trouble, but says nothing of an outage, so it is not `inRun`. Nor is a retry. */
  addFailure(startedAt: number | undefined, inRun: boolean): void {
    const now = this.#clock.now();
    const began = startedAt ?? now;
    this.successesInARow = 0;
    this.failureMs = now - began;
    this.#trouble ??= { since: now, firstGoodStart: Infinity, lastGoodStart: -Infinity };
    if (!inRun) return;
    const { firstGoodStart, lastGoodStart } = this.#trouble;
    this.isPartlyDown = began > firstGoodStart + OVERLAP_MS && lastGoodStart > began - OVERLAP_MS;
    if (!this.run++) this.runStartedAt = Math.max(began, this.lastSuccessAt);
  }

  /** The outage is over, and says nothing of how long a run usually is. */
  forgetRun(): void {
    this.run = 0;
  }

  /** Counted at each success, since calls pile up before a slow failure shows. */
  #noteHealthyCalls(): void {
    if (!this.#trouble && this.#callsUnderWay > this.healthyCalls) this.healthyCalls = this.#callsUnderWay;
  }
}
