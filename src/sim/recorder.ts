import { Histogram } from './histogram.js';
import type { Measures } from './measures.js';
import { type FullPlan, isBatch } from './plan.js';
import { Recovery } from './recovery.js';
import { Timeline } from './timeline.js';

export type Ending = 'success' | 'failure' | 'refused';

/** What the recorder needs to know of a call. */
export interface RecordedCall {
  readonly startedAt: number;
  /** The plan's `counts` picks it. */
  readonly counts: boolean;
  /** It needs a worker of the plan's pool, and no server. */
  readonly isLocal: boolean;
}

const ratio = (part: number, whole: number): number | null => (whole ? part / whole : null);

/** Counts what happens in one run, in constant memory. */
export class Recorder {
  readonly timeline = new Timeline();
  calls = 0;
  requests = 0;
  ended = 0;
  #successes = 0;
  readonly #plan: FullPlan;
  readonly #recovery: Recovery | undefined;
  readonly #latency = new Histogram();
  readonly #measured = { calls: 0, serverCalls: 0, requests: 0, success: 0, failure: 0, refused: 0, immediate: 0 };

  constructor(plan: FullPlan) {
    const { load, fault } = plan;
    this.#plan = plan;
    if (fault && !isBatch(load) && load.durationMs >= fault.toMs + 1000)
      this.#recovery = new Recovery(fault.toMs, load.durationMs);
  }

  onCall({ startedAt, counts, isLocal }: RecordedCall): void {
    this.calls++;
    if (!isLocal) this.timeline.at(startedAt).calls++;
    if (counts) this.#recovery?.count('calls', startedAt);
    if (!this.#isMeasured(startedAt)) return;
    if (!isLocal) this.#measured.serverCalls++;
    if (counts) this.#measured.calls++;
  }

  onRequest(now: number): void {
    this.requests++;
    this.timeline.at(now).requests++;
    this.#recovery?.count('requests', now);
    if (this.#isMeasured(now)) this.#measured.requests++;
  }

  onEnd({ startedAt, counts }: RecordedCall, tookMs: number, ending: Ending): void {
    this.ended++;
    if (!counts) return;
    const slice = this.timeline.at(isBatch(this.#plan.load) ? startedAt + tookMs : startedAt);
    slice.ended++;
    slice.latency.add(tookMs);
    if (ending === 'success') {
      this.#successes++;
      slice.successes++;
      if (tookMs <= this.#plan.normalMs) this.#recovery?.count('normal', startedAt);
    }
    if (!this.#isMeasured(startedAt)) return;
    this.#latency.add(tookMs);
    this.#measured[ending]++;
    if (ending === 'refused' && !tookMs) this.#measured.immediate++;
  }

  measures(tookMs: number): Measures {
    const { load, fanOut } = this.#plan;
    const { calls, serverCalls, requests, success, failure, refused, immediate } = this.#measured;
    const unfinished = calls - success - failure - refused;
    const neverBegun = isBatch(load) ? load.calls - this.calls : 0;
    return {
      calls: this.calls,
      requests: this.requests,
      successes: this.#successes,
      success: ratio(success, calls + neverBegun),
      load: ratio(requests, serverCalls * fanOut),
      peak: this.#peak(),
      backMs: this.#recovery?.backMs() ?? null,
      immediate: ratio(immediate, refused),
      p50Ms: this.#latency.quantile(0.5, unfinished),
      p99Ms: this.#latency.quantile(0.99, unfinished),
      p999Ms: this.#latency.quantile(0.999, unfinished),
      tookMs: isBatch(load) ? tookMs : null,
    };
  }

  #peak(): number | null {
    const { load, clients, fanOut, pool } = this.#plan;
    // Bursts are far above the mean rate whatever the policy does.
    if (!this.#recovery || isBatch(load) || (load.burst ?? 1) > 1) return null;
    return ratio(
      this.#recovery.busiestSecond(),
      clients * load.callsPerSecond * fanOut * (1 - (pool?.localShare ?? 0)),
    );
  }

  #isMeasured(ms: number): boolean {
    return ms >= this.#plan.measure.fromMs && ms < this.#plan.measure.toMs;
  }
}
