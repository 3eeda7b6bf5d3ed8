import { backgroundClock } from '../../control/system.js';
import { markNeverSent } from '../errors.js';

/**
 * Sends one batch, and gives an answer for each item. It calls `take` as late as it can, such as when it has a
 * connection, so that all that has come meanwhile goes along.
 */
export type SendBatch<Item, Answer> = (take: () => Item[], timeoutMs: number) => Promise<Answer[]>;

export interface BatchLimits<Item> {
  /** Batches that may be under way at once, while all goes well. */
  readonly lanes: number;
  /** Batches that may be under way once those ahead are slow. One connection that goes silent then holds up no others. */
  readonly mostLanes: number;
  /** Two items with one id never share a batch. */
  readonly idOf?: (item: Item) => string;
  readonly bytesOf?: (item: Item) => number;
}

interface Waiter<Item, Answer> {
  readonly item: Item;
  readonly timeoutMs: number;
  readonly addedAt: number;
  resolve(answer: Answer): void;
  reject(error: unknown): void;
}

const MOST_ITEMS = 100;
const MOST_BYTES = 2 ** 20;
const MOST_WAITING = 100_000;
const SLOW_MS = 100;

/** Sends together the items that are already waiting. An item never waits for others to join it. */
export class Batcher<Item, Answer> {
  readonly #send: SendBatch<Item, Answer>;
  readonly #limits: BatchLimits<Item>;
  readonly #waiting = new Set<Waiter<Item, Answer>>();
  #lanes = 0;
  /** A lane has started, and has not yet taken its items. */
  #isLaneEmpty = false;
  #cancelTimer: (() => void) | undefined;

  constructor(send: SendBatch<Item, Answer>, limits: BatchLimits<Item>) {
    this.#send = send;
    this.#limits = limits;
  }

  /** An item that has not been sent within `timeoutMs` never is. */
  add(item: Item, timeoutMs: number): Promise<Answer> {
    return new Promise((resolve, reject) => {
      if (this.#waiting.size >= MOST_WAITING)
        throw markNeverSent(new Error(`${MOST_WAITING} calls are waiting for the store`));
      this.#waiting.add({ item, timeoutMs, addedAt: backgroundClock.now(), resolve, reject });
      this.#dispatch();
    });
  }

  #dispatch(): void {
    if (!this.#waiting.size) return;
    if (this.#lanes < this.#limits.lanes && !this.#isLaneEmpty) this.#runLane();
    else this.#cancelTimer ??= backgroundClock.setTimer(() => this.#onSlow(), SLOW_MS);
  }

  #onSlow(): void {
    this.#cancelTimer = undefined;
    if (this.#waiting.size && this.#lanes < this.#limits.mostLanes) this.#runLane();
  }

  async #runLane(): Promise<void> {
    const startedAt = backgroundClock.now();
    const [first] = this.#waiting;
    let batch: Waiter<Item, Answer>[] | undefined;
    const take = (): Item[] => {
      batch = this.#take();
      this.#isLaneEmpty = false;
      this.#dispatch();
      return batch.map(({ item }) => item);
    };
    this.#lanes++;
    this.#isLaneEmpty = true;
    try {
      const answers = await this.#send(take, (first as Waiter<Item, Answer>).timeoutMs);
      for (const [index, waiter] of (batch ?? []).entries()) waiter.resolve(answers[index] as Answer);
    } catch (error) {
      for (const waiter of batch ?? this.#takeOlderThan(startedAt)) waiter.reject(batch ? error : markNeverSent(error));
    }
    this.#lanes--;
    if (!batch) this.#isLaneEmpty = false;
    this.#dispatch();
  }

  #take(): Waiter<Item, Answer>[] {
    const { idOf, bytesOf } = this.#limits;
    const now = backgroundClock.now();
    const batch: Waiter<Item, Answer>[] = [];
    const ids = new Set<string>();
    let bytes = 0;
    this.#cancelTimer?.();
    this.#cancelTimer = undefined;
    for (const waiter of this.#waiting) {
      if (batch.length >= MOST_ITEMS || bytes >= MOST_BYTES) break;
      const id = idOf?.(waiter.item);
      if (id && ids.has(id)) continue;
      if (id) ids.add(id);
      this.#waiting.delete(waiter);
      if (now >= waiter.addedAt + waiter.timeoutMs) waiter.reject(markNeverSent(new Error('the store is too busy')));
      else batch.push(waiter);
      bytes += bytesOf?.(waiter.item) ?? 0;
    }
    return batch;
  }

  /** A lane that could not begin fails those for which it was started. Later ones get a lane of their own. */
  #takeOlderThan(time: number): Waiter<Item, Answer>[] {
    const older = [...this.#waiting].filter(({ addedAt }) => addedAt <= time);
    for (const waiter of older) this.#waiting.delete(waiter);
    return older;
  }
}
