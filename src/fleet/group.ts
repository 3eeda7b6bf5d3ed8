import { ignore } from '../control/observe.js';
import { backgroundClock, systemClock } from '../control/system.js';
import { outsideContext } from '../server/join.js';
import { type Evidence, emptyBatch, hasNews } from './evidence.js';
import type { Answer, Message, Order } from './script.js';

/** A policy that belongs to a group. */
export interface Follower {
  /** The evidence, or the link to Redis, may have changed. */
  onGroupChange(): void;
}

export interface GroupLink {
  /** Tells this member's evidence from the others'. */
  readonly id: string;
  send(message: string): Promise<unknown>;
  /** How long a group with no calls waits between syncs. */
  idleGapMs(): number;
  /** The group has no policies left, and nothing more to send. */
  onEnd(): void;
}

/** A call waits no longer for Redis. Timers and the event loop add to it, and the promise is 50 ms. */
export const CALL_PATIENCE_MS = 40;
const SYNC_PATIENCE_MS = 1000;
const BUSY_GAP_MS = 200;
/** A command that a driver has lost must not keep a group offline. */
const LOST_COMMAND_MS = 10_000;

/** A policy has no `close`, so it leaves its group when it is collected. */
const departures = new FinalizationRegistry<() => void>((leave) => leave());

/** This process's view of one dependency's shared evidence, kept fresh in the background. */
export class Group {
  readonly id: string;
  batch = emptyBatch();
  /** The latest that Redis has given. */
  evidence: Evidence | undefined;
  /** When it came, on this process's clock. */
  answeredAt = -Infinity;
  /** Follows an order at once, without waiting for Redis to confirm it. */
  isIsolated = false;
  /** Why Redis is out of reach, while it is. */
  offline: { error: unknown } | undefined;
  readonly #link: GroupLink;
  readonly #followers = new Set<WeakRef<Follower>>();
  /** An order that Redis has yet to confirm. Unlike counts, it is kept while Redis is away. */
  #order: Order | undefined;
  #successesInTransit = 0;
  #unansweredSince: number | undefined;
  #latest: Promise<unknown>;
  #hasHadCalls = false;
  #isIdle = false;
  #cancelTick: () => void = ignore;

  constructor(link: GroupLink) {
    this.id = link.id;
    this.#link = link;
    this.#latest = this.sync();
    this.#schedule(false);
  }

  /** Whether this process has had a success or a reset, which ends every run, that the evidence does not show yet. */
  get hasEndedRuns(): boolean {
    return this.batch.hadSuccess || this.#successesInTransit > 0 || this.#order === 'reset';
  }

  add(follower: Follower): void {
    const reference = new WeakRef(follower);
    this.#followers.add(reference);
    departures.register(follower, this.#remove.bind(this, reference));
  }

  /** There is, or soon will be, something to tell Redis. */
  wake(): void {
    this.#hasHadCalls = true;
    if (this.#isIdle) this.#schedule(false);
  }

  order(order: Order): void {
    this.#order = order;
    this.isIsolated = order === 'isolate';
    if (order === 'reset') this.batch = emptyBatch();
    this.wake();
    this.sync();
  }

  /** Syncs for a call that is waiting. With `probeGapMs`, it also asks for the turn to probe. */
  ask(probeGapMs?: number): Promise<Answer | undefined> {
    return this.sync(CALL_PATIENCE_MS, probeGapMs);
  }

  async flush(): Promise<boolean> {
    // A sync's own timer would let the process exit under a caller that is waiting.
    const letExit = systemClock.setTimer(ignore, LOST_COMMAND_MS);
    await this.#latest;
    if (!this.offline && (hasNews(this.batch) || this.#order)) await this.sync();
    letExit();
    return !this.offline && !this.#order;
  }

  /** Sends the batch and takes in the answer. Gives `undefined` if Redis fails or is late. Never rejects. */
  sync(patienceMs = SYNC_PATIENCE_MS, probeGapMs?: number): Promise<Answer | undefined> {
    const now = systemClock.now();
    // While offline, one command at a time is enough to learn of Redis's return, and leaves the driver's queue short.
    if (this.offline && now < (this.#unansweredSince ?? -Infinity) + LOST_COMMAND_MS) return Promise.resolve(undefined);
    const message = this.#takeMessage(now, probeGapMs);
    this.#unansweredSince = now;
    if (message.hadSuccess) this.#successesInTransit++;

    const syncing = new Promise<Answer | undefined>((resolve) => {
      let isOver = false;
      const end = (answer: Answer | undefined, error?: unknown): void => {
        if (isOver) return;
        isOver = true;
        cancelTimer();
        if (message.hadSuccess) this.#successesInTransit--;
        if (answer) this.#accept(answer, message);
        else this.offline ??= { error };
        resolve(answer);
        for (const follower of this.#followers) follower.deref()?.onGroupChange();
      };
      // After a stall, timers run before the answer that is already in the socket is read.
      const onLate = (): unknown =>
        setImmediate(() => end(undefined, new Error(`Redis did not answer in ${patienceMs} ms`)));
      const cancelTimer = backgroundClock.setTimer(onLate, patienceMs);
      (async () => JSON.parse(`${await this.#link.send(JSON.stringify(message))}`))()
        .then(end, (error) => end(undefined, error))
        .then(() => {
          if (this.#unansweredSince === now) this.#unansweredSince = undefined;
        });
    });
    this.#latest = syncing;
    return syncing;
  }

  #takeMessage(now: number, probeGapMs: number | undefined): Message {
    const { id, evidence, batch, offline, isIsolated: wasIsolated } = this;
    const request = { id, wasIsolated, order: this.#order, probeGapMs };
    // Counts need an expiry on Redis's clock, so they wait for the first answer.
    if (!evidence || offline) return { ...request, ...emptyBatch(), notAfter: Number.MAX_SAFE_INTEGER };
    this.batch = emptyBatch();
    return { ...request, ...batch, notAfter: evidence.at + now - this.answeredAt + SYNC_PATIENCE_MS };
  }

  #accept({ evidence, isIsolated }: Answer, { order, notAfter }: Message): void {
    if (order === this.#order && evidence.at <= notAfter) this.#order = undefined;
    // Counts from meanwhile are stale, but a member whose latest attempt succeeded may be the one that probed.
    if (this.offline) this.batch = { ...emptyBatch(), hadSuccess: this.batch.hadSuccess && !this.batch.failures };
    this.offline = undefined;
    if (!this.#order) this.isIsolated = isIsolated;
    this.evidence = evidence;
    this.answeredAt = systemClock.now();
  }

  #remove(follower: WeakRef<Follower>): void {
    this.#followers.delete(follower);
    // An idle group's next tick may be minutes away, and origins can come faster than that.
    if (!this.#followers.size) this.#schedule(false);
  }

  #schedule(isIdle: boolean): void {
    const gapMs = isIdle ? this.#link.idleGapMs() : BUSY_GAP_MS;
    this.#isIdle = isIdle;
    this.#cancelTick();
    this.#cancelTick = outsideContext(() => backgroundClock.setTimer(() => this.#tick(), gapMs));
  }

  #tick(): void {
    const hasBatch = !this.offline && hasNews(this.batch);
    if (!this.#followers.size && !hasBatch && !this.#order) {
      this.#link.onEnd();
      return;
    }
    this.#schedule(!this.#hasHadCalls && !hasBatch && !this.#order);
    this.#hasHadCalls = false;
    this.sync();
  }
}
