export interface Timer {
  readonly at: number;
  /** Breaks ties, so that timers due together fire in the order in which they were set. */
  readonly order: number;
  readonly callback: () => void;
  /** Its place in the heap, or -1 once it has left. */
  index: number;
}

const isBefore = (a: Timer, b: Timer): boolean => a.at < b.at || (a.at === b.at && a.order < b.order);

/** A binary heap from which any timer can be removed, so that cancelled ones take no memory. */
export class TimerHeap {
  readonly #timers: Timer[] = [];

  get size(): number {
    return this.#timers.length;
  }

  get first(): Timer | undefined {
    return this.#timers[0];
  }

  add(timer: Timer): void {
    this.#settle(timer, this.#timers.push(timer) - 1);
  }

  remove(timer: Timer): void {
    if (timer.index < 0) return;
    const last = this.#timers.pop() as Timer;
    if (last !== timer) this.#settle(last, timer.index);
    timer.index = -1;
  }

  /** Moves a timer up or down from the gap at `index` to where it belongs. */
  #settle(timer: Timer, start: number): void {
    const timers = this.#timers;
    let index = start;
    for (;;) {
      let next = (index - 1) >> 1;
      if (next < 0 || !isBefore(timer, timers[next] as Timer)) {
        next = 2 * index + 1;
        if (next + 1 < timers.length && isBefore(timers[next + 1] as Timer, timers[next] as Timer)) next++;
        if (next >= timers.length || !isBefore(timers[next] as Timer, timer)) break;
      }
      const moved = timers[next] as Timer;
      timers[index] = moved;
      moved.index = index;
      index = next;
    }
    timers[index] = timer;
    timer.index = index;
  }
}
