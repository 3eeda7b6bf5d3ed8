import type { Activity } from './activity.js';
import type { Awaitable } from './store.js';
import type { StoreAccess } from './store-access.js';

interface Entry {
  readonly write: () => Promise<boolean>;
  readonly giveUpAt: number;
  dueAt: number;
  /** The pause after the next answer of false. */
  gapMs: number;
  /** A shutdown waits for a write until the store has answered it once. */
  readonly endActivity: () => void;
  isAnswered: boolean;
}

const LEASES_OF_PERSISTENCE = 10;
const MOST_ENTRIES = 100_000;
const ROUND_MS = 100;
const WRITES_AT_ONCE = 100;

/** The writes that no caller waits for any more. They are tried again for ten leases. */
export class Backlog {
  readonly #access: StoreAccess;
  readonly #activity: Activity;
  readonly #entries = new Set<Entry>();
  #isWorking = false;

  constructor(access: StoreAccess, activity: Activity) {
    this.#access = access;
    this.#activity = activity;
  }

  /** Repeats a write until the store answers it. */
  add(write: () => Awaitable<unknown>): void {
    this.addUntilTrue(async () => {
      await write();
      return true;
    });
  }

  /** Repeats a write until it answers true, less and less often. */
  addUntilTrue(write: () => Promise<boolean>): void {
    const { upkeepClock, settings, report } = this.#access;
    if (this.#entries.size >= MOST_ENTRIES) {
      report(new Error(`${MOST_ENTRIES} writes are waiting for the store, so another was dropped`));
      return;
    }
    const now = upkeepClock.now();
    const giveUpAt = now + settings.leaseMs * LEASES_OF_PERSISTENCE;
    const endActivity = this.#activity.begin();
    this.#entries.add({ write, giveUpAt, dueAt: now, gapMs: ROUND_MS, endActivity, isAnswered: false });
    if (!this.#isWorking) this.#work();
  }

  async #work(): Promise<void> {
    this.#isWorking = true;
    await this.#round();
    while (this.#entries.size) {
      await new Promise<void>((wake) => this.#access.upkeepClock.setTimer(wake, ROUND_MS));
      await this.#round();
    }
    this.#isWorking = false;
  }

  async #round(): Promise<void> {
    const now = this.#access.upkeepClock.now();
    const due: Entry[] = [];
    for (const entry of this.#entries) {
      if (now >= entry.giveUpAt) this.#giveUp(entry);
      else if (now >= entry.dueAt) due.push(entry);
    }
    // One write goes ahead, so that a store that is still down is not sent them all.
    if (!due[0] || !(await this.#try(due[0]))) return;
    for (let start = 1; start < due.length; start += WRITES_AT_ONCE) {
      const answers = await Promise.all(due.slice(start, start + WRITES_AT_ONCE).map((entry) => this.#try(entry)));
      if (!answers.includes(true)) return;
    }
  }

  /** Says whether the store answered. */
  async #try(entry: Entry): Promise<boolean> {
    const { upkeepClock, settings } = this.#access;
    const isDone = await this.#access.inTime(entry.write(), upkeepClock).catch(() => undefined);
    // One that is not done goes to the back, so that it cannot hold up the others.
    this.#entries.delete(entry);
    if (!isDone) this.#entries.add(entry);
    if (isDone === undefined) return false;
    entry.dueAt = upkeepClock.now() + entry.gapMs;
    entry.gapMs = Math.min(2 * entry.gapMs, settings.leaseMs / 3);
    entry.endActivity();
    entry.isAnswered = true;
    return true;
  }

  #giveUp(entry: Entry): void {
    this.#entries.delete(entry);
    if (entry.isAnswered) return;
    this.#access.report(new Error(`the store was down for ${LEASES_OF_PERSISTENCE} leases, so a write was dropped`));
    entry.endActivity();
  }
}
