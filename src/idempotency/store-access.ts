import { ignore, observe } from '../control/observe.js';
import { backgroundClock, type Clock, systemClock } from '../control/system.js';
import { IdempotencyError, isIdempotencyError } from './errors.js';
import type { IdempotencyEvent } from './events.js';
import type { ProtocolSettings } from './options.js';
import type { Awaitable, IdempotencyStore, StoreCaller, TransactionStore } from './store.js';

/** Calls a store that may be slow or down. Drivers queue commands while they are offline, so each call has a time limit. */
export class StoreAccess implements StoreCaller {
  readonly settings: ProtocolSettings;
  readonly timeoutMs: number;
  readonly clock: Clock;
  /** For timers that must not keep the process alive. */
  readonly upkeepClock: Clock;

  constructor(settings: ProtocolSettings) {
    this.settings = settings;
    this.timeoutMs = settings.storeTimeoutMs;
    this.clock = settings.clock ?? systemClock;
    this.upkeepClock = settings.clock ?? backgroundClock;
  }

  readonly report = (error: unknown): void => void observe(this.settings.onError, error).catch(ignore);

  emit(event: IdempotencyEvent): void {
    if (this.settings.onEvent) observe(this.settings.onEvent, event).catch(ignore);
  }

  /** The store's answer, or a `store-unavailable` error that has been reported. */
  ask<T>(question: () => Awaitable<T>): Awaitable<T> {
    let answer: Awaitable<T>;
    try {
      answer = question();
    } catch (error) {
      throw this.#failure(error);
    }
    // A synchronous store needs no timer.
    if (!isPromise(answer)) return answer;
    return this.inTime(answer, this.clock).catch((error) => {
      throw this.#failure(error);
    });
  }

  /** Settles as the answer does, or rejects when the time limit passes. */
  inTime<T>(answer: PromiseLike<T>, clock: Clock): Promise<T> {
    return new Promise((resolve, reject) => {
      const cancelTimer = clock.setTimer(() => reject(this.#lateness()), this.timeoutMs);
      answer.then(
        (value) => {
          cancelTimer();
          resolve(value);
        },
        (error) => {
          cancelTimer();
          reject(error);
        },
      );
    });
  }

  /** Runs `work` in a transaction. The time limit covers its beginning and its end, and not the work. */
  transaction<T>(work: (store: TransactionStore, tx: unknown) => Promise<T>): Promise<T> {
    const { store, leaseMs, isolation } = this.settings;
    return new Promise((resolve, reject) => {
      /** The first thing to go wrong, which a failed rollback must not hide. */
      let failure: { error: unknown } | undefined;
      const giveUp = (cause: unknown): void => {
        failure ??= { error: this.#failure(cause) };
        reject(failure.error);
      };
      const startTimer = (): (() => void) => this.clock.setTimer(() => giveUp(this.#lateness()), this.timeoutMs);
      let cancelTimer = startTimer();

      const timedWork = async (inner: TransactionStore, tx: unknown): Promise<T> => {
        cancelTimer();
        if (failure) throw failure.error;
        try {
          return await work(inner, tx);
        } catch (error) {
          failure = { error };
          throw error;
        } finally {
          cancelTimer = startTimer();
        }
      };
      (store as Required<IdempotencyStore>)
        .transaction(timedWork, { timeoutMs: this.timeoutMs, leaseMs, isolation })
        .then(resolve, giveUp)
        .finally(() => cancelTimer());
    });
  }

  #lateness(): Error {
    return new Error(`the store did not answer in ${this.timeoutMs} ms`);
  }

  #failure(cause: unknown): IdempotencyError {
    // The store is working, and has said what is wrong with the handler's transaction.
    if (isIdempotencyError(cause)) return cause;
    const error = new IdempotencyError('store-unavailable', undefined, { cause });
    this.report(error);
    this.emit({ type: 'store-failed', error });
    return error;
  }
}

export const isPromise = <T>(value: Awaitable<T>): value is Promise<T> =>
  typeof (value as Promise<T> | undefined)?.then === 'function';
