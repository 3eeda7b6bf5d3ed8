import { Histogram } from './histogram.js';
import type { Measures } from './measures.js';
import { type FullPlan, isBatch } from './plan.js';
import { Recovery } from './recovery.js';
import { Timeline } from './timeline.js';

export type Ending = 'success' | 'failure' | 'refused';

const ratio = (part: number, whole: number): number | null => (whole ? part / whole : null);

/** Counts what happens in one run, in constant memory. */
export class Recorder {
  readonly timeline = new Timeline();
  calls = 0;
  requests = 0;
  ended = 0;
  readonly #plan: FullPlan;
  readonly #recovery: Recovery | undefined;
  readonly #latency = new Histogram();
  readonly #measured = { calls: 0, requests: 0, success: 0, failure: 0, refused: 0, immediate: 0 };

  constructor(plan: FullPlan) {
    const { load, fault } = plan;
    this.#plan = plan;
    if (fault && !isBatch(load) && load.durationMs >= fault.toMs + 1000)
      this.#recovery = new Recovery(fault.toMs, load.durationMs);
  }

  count(what: 'calls' | 'requests', now: number): void {
    this[what]++;
    this.timeline.at(now)[what]++;
    this.#recovery?.count(what, now);
    if (this.#isMeasured(now)) this.#measured[what]++;
  }

  onEnd(startedAt: number, tookMs: number, ending: Ending): void {
    const slice = this.timeline.at(isBatch(this.#plan.load) ? startedAt + tookMs : startedAt);
    this.ended++;
    slice.ended++;
    slice.latency.add(tookMs);
    if (ending === 'success') slice.successes++;
    if (ending === 'success' && tookMs <= this.#plan.normalMs) this.#recovery?.count('normal', startedAt);
    if (!this.#isMeasured(startedAt)) return;
    this.#latency.add(tookMs);
    this.#measured[ending]++;
    if (ending === 'refused' && !tookMs) this.#measured.immediate++;
  }

  measures(tookMs: number): Measures {
    const { load, clients, fanOut } = this.#plan;
    const { calls, requests, success, failure, refused, immediate } = this.#measured;
    const unfinished = calls - success - failure - refused;
    const recovery = this.#recovery;
    const neverBegun = isBatch(load) ? load.calls - this.calls : 0;
    return {
      calls: this.calls,
      requests: this.requests,
      success: ratio(success, calls + neverBegun),
      load: ratio(requests, calls * fanOut),
      peak: recovery && !isBatch(load) ? recovery.busiestSecond() / (clients * load.callsPerSecond * fanOut) : null,
      backMs: recovery?.backMs() ?? null,
      immediate: ratio(immediate, refused),
      p50Ms: this.#latency.quantile(0.5, unfinished),
      p99Ms: this.#latency.quantile(0.99, unfinished),
      p999Ms: this.#latency.quantile(0.999, unfinished),
      tookMs: isBatch(load) ? tookMs : null,
    };
  }

  #isMeasured(ms: number): boolean {
    return ms >= this.#plan.measure.fromMs && ms < this.#plan.measure.toMs;
  }
}
