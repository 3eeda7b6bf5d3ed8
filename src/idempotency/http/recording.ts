import { ignore } from '../../control/observe.js';
import { busyStepCount } from '../busy-steps.js';
import { IdempotencyError } from '../errors.js';
import type { Completion, Run } from '../job.js';
import type { IdempotencyContext } from '../options.js';
import type { StoreAccess } from '../store-access.js';
import type { HttpSettings } from './options.js';
import { isFailureStatus, type Reply, toResult } from './reply.js';

/** If the client disconnects, the handler has this many leases to start its response. */
const LEASES_AFTER_DISCONNECT = 10;

/** A transaction holds back a response up to this many times the size that can be stored. */
const HELD_SIZES = 16;

/** One run of an HTTP handler. A framework's adapter tells it what happens, and it decides what that comes to. */
export interface Recording {
  /** What the handler gets. */
  readonly context: IdempotencyContext;
  /** Resolves on `finish`, and rejects if the response breaks off or the handler is cut off. */
  readonly completion: Promise<unknown>;
  /** Whether the whole response must wait for the commit, and not only its end. */
  readonly holdsAll: boolean;
  /** How much of the response to keep in memory. */
  readonly maxBytes: number;
  /** The response has begun. Says whether it must carry `x-should-retry: false`, since a retry would only get it again. */
  begin(status: number, hasRetryAfter: boolean): boolean;
  /** The response has ended, or without a `body` has grown past `maxBytes`. */
  finish(reply: Reply): void;
  /** The handler will never finish its response. */
  breakOff(cause?: unknown): void;
  /** The handler may still finish, but it may also have stopped without a word. */
  onClientGone(): void;
  /** Calls back once the work that is ready to run has run. Returns a function that cancels it. */
  soon(callback: () => void): () => void;
}

export class HandlerRecording implements Recording {
  readonly context: IdempotencyContext;
  readonly completion: Promise<Completion>;
  readonly holdsAll: boolean;
  readonly maxBytes: number;
  readonly #options: HttpSettings<never>;
  readonly #access: StoreAccess;
  readonly #run: Run;
  readonly #onAbandoned: () => void;
  readonly #busyStepsBefore = busyStepCount();
  #kind: Completion['kind'] | undefined;
  #isOver = false;
  #cancelTimer = ignore;
  #resolve: (completion: Completion) => void = ignore;
  #reject: (error: unknown) => void = ignore;

  constructor(options: HttpSettings<never>, access: StoreAccess, run: Run, onAbandoned: () => void) {
    this.context = run.context;
    this.holdsAll = options.transact;
    this.maxBytes = options.maxResultBytes * (options.transact ? HELD_SIZES : 1);
    this.#options = options;
    this.#access = access;
    this.#run = run;
    this.#onAbandoned = onAbandoned;
    this.completion = new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
  }

  begin(status: number, hasRetryAfter: boolean): boolean {
    const { transact, recover, onCrash } = this.#options;
    const isTemporaryConflict = status === 409 && (hasRetryAfter || busyStepCount() > this.#busyStepsBefore);
    if (isFailureStatus(status) || isTemporaryConflict) this.#kind = 'failed';
    else this.#kind = status >= 400 ? 'declined' : 'succeeded';
    const mayRunAgain = this.#run.isReleased || transact || recover || onCrash === 'rerun';
    return isFailureStatus(status) && !mayRunAgain;
  }

  finish(reply: Reply): void {
    const kind = this.#kind as Completion['kind'];
    if (this.#isOver) return;
    if (!reply.body && this.holdsAll) {
      this.breakOff(new Error('a response is too large to hold until the commit'));
      return;
    }
    const isKept = reply.body && reply.body.length <= this.#options.maxResultBytes;
    this.#end();
    this.#resolve({ kind, result: toResult(isKept ? reply : { ...reply, body: undefined }) });
  }

  breakOff(cause?: unknown): void {
    this.#end();
    this.#reject(new IdempotencyError(this.holdsAll ? 'handler-failed' : 'outcome-unknown', undefined, { cause }));
  }

  onClientGone(): void {
    const { leaseMs } = this.#options;
    const { upkeepClock } = this.#access;
    if (this.#isOver || this.#cancelTimer !== ignore) return;
    const abandon = (): void => {
      this.#run.letGo();
      this.#onAbandoned();
    };
    this.#cancelTimer = upkeepClock.setTimer(() => {
      // An endless stream, or a transaction that holds a connection, gets no longer than one lease.
      if (this.#kind || this.holdsAll)
        this.breakOff(new Error('a handler was still running a lease after its client left'));
      else this.#cancelTimer = upkeepClock.setTimer(abandon, leaseMs * (LEASES_AFTER_DISCONNECT - 1));
    }, leaseMs);
  }

  soon(callback: () => void): () => void {
    return this.#access.clock.setTimer(callback, 0);
  }

  #end(): void {
    this.#isOver = true;
    this.#run.letGo();
    this.#cancelTimer();
  }
}
