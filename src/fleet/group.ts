import { ignore } from '../control/observe.js';
import { backgroundClock, systemClock, systemRandom } from '../control/system.js';
import { outsideContext } from '../server/join.js';
import type { Answer, Batch, Limits, Request } from './script.js';

/** A policy that belongs to a group. */
export interface Member {
  /** The group's state, or its link to Redis, may have changed. */
  onGroupChange(): void;
}

export interface GroupLink {
  send(message: string): Promise<unknown>;
  /** How long a group with no calls waits between syncs. */
  idleGapMs(): number;
  /** The group has no members left. */
  onEmpty(): void;
}

/** A call waits no longer for Redis. Timers and the event loop add to it, and the promise is 50 ms. */
const CALL_PATIENCE_MS = 40;
const SYNC_PATIENCE_MS = 1000;
const BUSY_GAP_MS = 200;
/** A command that a driver has lost must not keep a group offline. */
const LOST_COMMAND_MS = 10_000;

const emptyBatch = (): Batch => ({
  calls: 0,
  earned: 0,
  failures: 0,
  hadSuccess: false,
  paths: [],
  waiterExpired: false,
});

/** This process's view of one dependency's shared state, kept fresh in the background. */
export class Group {
  readonly limits: Limits;
  batch = emptyBatch();
  /** The latest answer from Redis. */
  answer: Answer | undefined;
  /** When it came, on this process's clock. */
  answeredAt = 0;
  /** Why Redis is out of reach, while it is. */
  outage: { error: unknown } | undefined;
  /** Wakes the group from idling. Set only then, so that a busy call pays for one test. */
  onActivity: (() => void) | undefined;
  readonly #link: GroupLink;
  /** Weak, since a policy has no `close`. */
  readonly #members = new Set<WeakRef<Member>>();
  /** An `isolate` or `reset` that Redis has yet to confirm. Unlike counts, it outlasts an outage. */
  #order: Request | undefined;
  #unansweredSince: number | undefined;
  #latest: Promise<unknown>;

  constructor(limits: Limits, link: GroupLink) {
    this.limits = limits;
    this.#link = link;
    this.#latest = this.sync();
    this.#schedule(BUSY_GAP_MS);
  }

  add(member: Member): void {
    this.#members.add(new WeakRef(member));
  }

  order(request: 'isolate' | 'reset'): void {
    this.#order = request;
    // Members follow the order, and not the last answer, until Redis confirms it.
    if (this.answer) this.answer = { ...this.answer, state: request === 'isolate' ? 'isolated' : 'closed' };
    this.sync();
  }

  /** Asks for something that a call is waiting on. */
  ask(request: Request): Promise<Answer | undefined> {
    return this.sync(request, undefined, CALL_PATIENCE_MS);
  }

  async flush(): Promise<boolean> {
    // A sync's own timer would let the process exit under a caller that is waiting.
    const letExit = systemClock.setTimer(ignore, LOST_COMMAND_MS);
    await this.#latest;
    if (!this.outage && (this.batch.calls || this.batch.earned || this.batch.failures || this.#order))
      await this.sync();
    letExit();
    return !this.outage && !this.#order;
  }

  /** Sends the batch and takes in the answer. Gives `undefined` if Redis fails or is late. Never rejects. */
  sync(request = this.#order, term = 0, patienceMs = SYNC_PATIENCE_MS): Promise<Answer | undefined> {
    const now = systemClock.now();
    // While offline, one command at a time is enough to learn of Redis's return, and leaves the driver's queue short.
    if (this.outage && now < (this.#unansweredSince ?? -Infinity) + LOST_COMMAND_MS) return Promise.resolve(undefined);
    const { answer } = this;
    // Counts need an expiry on Redis's clock, so they wait for the first answer.
    const batch = answer && !this.outage ? this.batch : emptyBatch();
    if (answer || this.outage) this.batch = emptyBatch();
    const notAfter =
      answer && !this.outage ? answer.now + now - this.answeredAt + SYNC_PATIENCE_MS : Number.MAX_SAFE_INTEGER;
    const wasIsolated = answer?.state === 'isolated';
    const message = JSON.stringify({
      ...this.limits,
      ...batch,
      request,
      term,
      notAfter,
      wasIsolated,
      random: systemRandom(),
    });
    this.#unansweredSince = now;

    const syncing = new Promise<Answer | undefined>((resolve) => {
      let isOver = false;
      const end = (result: Answer | undefined, error?: unknown): void => {
        if (isOver) return;
        isOver = true;
        cancelTimer();
        if (result) this.#accept(result, request);
        else if (!this.outage) this.outage = { error };
        resolve(result);
        this.#tellMembers();
      };
      // After a stall, timers run before the answer that is already in the socket is read.
      const onLate = (): unknown =>
        setImmediate(() => end(undefined, new Error(`Redis did not answer in ${patienceMs} ms`)));
      const cancelTimer = backgroundClock.setTimer(onLate, patienceMs);
      (async () => JSON.parse(`${await this.#link.send(message)}`))()
        .then(end, (error) => end(undefined, error))
        .then(() => {
          if (this.#unansweredSince === now) this.#unansweredSince = undefined;
        });
    });
    this.#latest = syncing;
    return syncing;
  }

  #accept(answer: Answer, request: Request | undefined): void {
    const wasApplied = answer.state === (request === 'isolate' ? 'isolated' : 'closed');
    if (request === this.#order && wasApplied) this.#order = undefined;
    if (this.outage) this.batch = emptyBatch();
    this.outage = undefined;
    this.answeredAt = systemClock.now();
    this.answer = this.#order ? { ...answer, state: this.#order === 'isolate' ? 'isolated' : 'closed' } : answer;
  }

  #tellMembers(): void {
    for (const reference of this.#members) {
      const member = reference.deref();
      if (member) member.onGroupChange();
      else this.#members.delete(reference);
    }
  }

  #schedule(gapMs: number): void {
    const tick = (): void => {
      this.onActivity = undefined;
      if (!this.#members.size) return void this.#link.onEmpty();
      const isBusy = this.batch.calls > 0 || !!this.#order;
      this.sync();
      this.#schedule(isBusy ? BUSY_GAP_MS : this.#link.idleGapMs());
    };
    const cancel = outsideContext(() => backgroundClock.setTimer(tick, gapMs));
    if (gapMs === BUSY_GAP_MS) return;
    this.onActivity = () => {
      this.onActivity = undefined;
      cancel();
      this.#schedule(BUSY_GAP_MS);
    };
  }
}
