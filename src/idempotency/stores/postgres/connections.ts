import type { Fields } from '../../../classify/verdict.js';
import { ignore } from '../../../control/observe.js';
import { backgroundClock } from '../../../control/system.js';
import { Connection, type PgClient } from './connection.js';

/** The parts of a `pg.Pool` that the store uses. */
export interface PgPool {
  readonly waitingCount: number;
  readonly idleCount: number;
  readonly options: Fields;
  connect(): Promise<PgClient>;
  on(event: string, listener: unknown): unknown;
  listeners(event: string): unknown[];
}

interface Waiter {
  resolve(client: PgClient): void;
  reject(error: unknown): void;
}

const MOST_WAITERS = 100_000;
/** An urgent statement waits this long for a busy pool, and then takes the spare connection. */
const PATIENCE_MS = 100;
const SPARE_IDLE_MS = 1000;

/** Checks clients out of a pool. pg cannot withdraw a request for one, so callers queue here, where they can leave. */
export class Connections {
  readonly #pool: PgPool;
  readonly #statementNames: ReadonlyMap<string, string>;
  readonly #waiters = new Set<Waiter>();
  /** The waiters for which the pool has not been asked. */
  readonly #unasked = new Set<Waiter>();
  #hasPlaceInQueue = false;
  #spare: PgPool | undefined;

  constructor(pool: PgPool, statementNames: ReadonlyMap<string, string>) {
    this.#statementNames = statementNames;
    this.#pool = pool;
  }

  /** `isUrgent` is for a statement that must get through a busy pool, as a lease's renewal must. */
  async take(timeoutMs: number, isUrgent = false): Promise<Connection> {
    if (this.#waiters.size >= MOST_WAITERS) throw new Error(`${MOST_WAITERS} calls are waiting for a connection`);
    let waiter!: Waiter;
    const taking = new Promise<PgClient>((resolve, reject) => {
      waiter = { resolve, reject };
    });
    const giveUp = (): void => this.#fail(waiter, new Error(`the pool gave no connection in ${timeoutMs} ms`));
    const cancelTimer = backgroundClock.setTimer(giveUp, timeoutMs);
    this.#waiters.add(waiter);
    this.#unasked.add(waiter);
    this.#askPool();
    const cancelSpare =
      isUrgent && this.#isPoolBusy()
        ? backgroundClock.setTimer(() => this.#askSpare(waiter, timeoutMs), Math.min(PATIENCE_MS, timeoutMs / 4))
        : ignore;
    try {
      return new Connection(await taking, timeoutMs, this.#statementNames);
    } finally {
      cancelTimer();
      cancelSpare();
    }
  }

  #isPoolBusy(): boolean {
    return this.#pool.waitingCount > this.#pool.idleCount;
  }

  /** While the pool is busy, we hold one place in its queue. */
  #askPool(): void {
    for (const waiter of this.#unasked) {
      if (this.#hasPlaceInQueue && this.#isPoolBusy()) return;
      this.#unasked.delete(waiter);
      const connecting = this.#pool.connect();
      const isQueued = this.#isPoolBusy();
      this.#hasPlaceInQueue ||= isQueued;
      connecting
        .then(
          (client) => this.#deliver(client, waiter),
          (error) => this.#fail(waiter, error),
        )
        .then(() => {
          if (isQueued) this.#hasPlaceInQueue = false;
          this.#askPool();
        });
    }
  }

  /** A client whose waiter has left goes to the next. */
  #deliver(client: PgClient, askedFor: Waiter): void {
    const [waiter] = this.#waiters.has(askedFor) ? [askedFor] : this.#unasked;
    if (waiter) this.#leave(waiter).resolve(client);
    else client.release();
  }

  #fail(waiter: Waiter, error: unknown): void {
    this.#leave(waiter).reject(error);
  }

  #leave(waiter: Waiter): Waiter {
    this.#waiters.delete(waiter);
    this.#unasked.delete(waiter);
    return waiter;
  }

  #askSpare(waiter: Waiter, timeoutMs: number): void {
    this.#spare ??= spareFor(this.#pool, timeoutMs);
    this.#spare.connect().then((client) => {
      if (this.#waiters.has(waiter)) this.#leave(waiter).resolve(client);
      else client.release();
    }, ignore);
  }
}

/** A pool of one connection, set up as the user's are. It closes that by itself, and never keeps the process alive. */
function spareFor(pool: PgPool, timeoutMs: number): PgPool {
  const { options } = pool;
  const spare: PgPool = Reflect.construct(pool.constructor, [
    {
      ...options,
      // pg hides the password from a spread.
      ...('password' in options && { password: options.password }),
      min: 0,
      max: 1,
      idleTimeoutMillis: SPARE_IDLE_MS,
      connectionTimeoutMillis: timeoutMs,
      allowExitOnIdle: true,
    },
  ]);
  spare.on('error', ignore);
  for (const listener of pool.listeners('connect')) spare.on('connect', listener);
  return spare;
}
