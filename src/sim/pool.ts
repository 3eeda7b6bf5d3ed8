import type { Pool, World } from './scenario.js';

/** One client's workers. A call holds one from start to end, so calls that wait for the server starve the others. */
export class Workers {
  readonly #clock: World['clock'];
  readonly #patienceMs: number;
  /** A set keeps the order of arrival, and lets a call that gives up leave from anywhere in the queue. */
  readonly #waiting = new Set<() => void>();
  #idle: number;

  constructor({ workers, patienceMs }: Pool, clock: World['clock']) {
    this.#clock = clock;
    this.#patienceMs = patienceMs;
    this.#idle = workers;
  }

  /** Resolves with `undefined` if no worker came free in time. */
  async run(work: () => Promise<unknown>): Promise<unknown> {
    if (!(await this.#acquire())) return undefined;
    try {
      return await work();
    } finally {
      this.#release();
    }
  }

  async #acquire(): Promise<boolean> {
    if (this.#idle) {
      this.#idle--;
      return true;
    }
    return new Promise((resolve) => {
      const leave = (hasWorker: boolean): void => {
        this.#waiting.delete(admit);
        resolve(hasWorker);
      };
      const admit = (): void => leave(true);
      this.#waiting.add(admit);
      this.#clock.setTimer(() => leave(false), this.#patienceMs);
    });
  }

  #release(): void {
    const [admitNext] = this.#waiting;
    if (admitNext) admitNext();
    else this.#idle++;
  }
}
