import { backgroundClock, type Clock, systemClock } from '../control/system.js';
import { ignore, observe } from '../engine/events.js';
import { retry } from '../engine/retry.js';
import { outsideContext } from '../server/join.js';
import { IdempotencyError } from './errors.js';
import type { ProtocolSettings } from './options.js';
import type { Awaitable, IdempotencyStore } from './store.js';

/** A write that failed is tried again, in the background, for this many leases. */
const LEASES_OF_PERSISTENCE = 10;

/** Calls a store that may be slow or down. Drivers queue commands while they are offline, so each call has a time limit. */
export class StoreAccess {
  readonly clock: Clock;
  readonly upkeepClock: Clock;
  readonly #options: ProtocolSettings;

  constructor(options: ProtocolSettings) {
    this.#options = options;
    this.clock = options.clock ?? systemClock;
    this.upkeepClock = options.clock ?? backgroundClock;
  }

  readonly tell = (error: unknown): void => void observe(this.#options.onError, error).catch(ignore);

  /** The store's answer, or a `store-unavailable` error. A synchronous store needs no timer. */
  ask<T>(question: () => Awaitable<T>): Awaitable<T> {
    let answer: Awaitable<T>;
    try {
      answer = question();
    } catch (error) {
      throw this.#unavailable(error);
    }
    if (!(answer as Promise<T> | undefined)?.then) return answer;
    return new Promise((resolve, reject) => {
      const cancelTimer = this.#limit(reject);
      (answer as Promise<T>).then(
        (value) => {
          cancelTimer();
          resolve(value);
        },
        (error) => {
          cancelTimer();
          reject(this.#unavailable(error));
        },
      );
    });
  }

  /** Keeps trying a write that nobody waits for. */
  persist(write: () => Awaitable<unknown>): void {
    const { leaseMs, storeTimeoutMs } = this.#options;
    const options = {
      maxAttempts: Infinity,
      baseDelayMs: 100,
      maxDelayMs: leaseMs / 3,
      timeoutMs: Math.max(leaseMs, storeTimeoutMs),
      deadlineMs: leaseMs * LEASES_OF_PERSISTENCE,
      clock: this.upkeepClock,
    };
    outsideContext(() => retry(write, options).catch(this.tell));
  }

  /** Runs `work` in a transaction. The time limit covers its beginning and its end, and not the work. */
  transaction<T>(work: (store: IdempotencyStore, tx: unknown) => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      let failure: { error: unknown } | undefined;
      const giveUp = (error: unknown): void => {
        failure ??= { error };
        reject(failure.error);
      };
      let cancelTimer = this.#limit(giveUp);
      (this.#options.store as Required<IdempotencyStore>)
        .transaction(async (store, tx) => {
          cancelTimer();
          if (failure) throw failure.error;
          try {
            return await work(store, tx);
          } catch (error) {
            failure = { error };
            throw error;
          } finally {
            cancelTimer = this.#limit(giveUp);
          }
        })
        .then(resolve, (error) => giveUp(failure ?? this.#unavailable(error)))
        .finally(() => cancelTimer());
    });
  }

  #limit(onLate: (error: IdempotencyError) => void): () => void {
    const { storeTimeoutMs } = this.#options;
    const giveUp = (): void => onLate(this.#unavailable(new Error(`the store did not answer in ${storeTimeoutMs} ms`)));
    return this.clock.setTimer(giveUp, storeTimeoutMs);
  }

  #unavailable(cause: unknown): IdempotencyError {
    const error = new IdempotencyError('store-unavailable', undefined, { cause });
    this.tell(error);
    return error;
  }
}
