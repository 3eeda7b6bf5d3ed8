import { fail } from '../control/check.js';
import type { Reconciliation } from '../engine/options.js';
import type { IdempotencyContext } from './options.js';
import type { Awaitable } from './store.js';

/** What a handler came to. */
export interface Completion {
  /** `declined` is a final refusal, such as a 4xx. `failed` leaves it unknown what the handler did. */
  readonly kind: 'succeeded' | 'declined' | 'failed';
  /** The text to store. */
  readonly result: string;
}

/** One keyed call, whatever carried it. */
export interface Job {
  /** The derived key. */
  readonly id: string;
  readonly fingerprint: string;
  readonly inTransaction: boolean;
  /** Whether a transaction's handler can end as `declined`, which takes a savepoint. */
  readonly mayDecline: boolean;
  /** Runs the handler. A rejection means that it broke off, with nothing to replay. */
  perform(run: Run): Promise<Completion>;
  recover?(): Promise<Reconciliation<string>>;
}

/** An earlier run's result, for a duplicate. */
export interface Replay {
  readonly result: string;
  /** False for a failure that a later retry may yet settle. */
  readonly isFinal: boolean;
}

/** One run of a handler, and what the handler has declared about it. */
export class Run {
  readonly context: IdempotencyContext;
  isReleased = false;
  keepsWrites = false;
  /** Takes the lease or the transaction from a handler that has answered, or that may never. */
  readonly letGo: () => void;

  constructor(key: string, tx: unknown, letGo: () => void) {
    this.letGo = letGo;
    this.context = {
      key,
      tx,
      release: () => {
        this.isReleased = true;
      },
      commit: () => {
        this.keepsWrites = true;
      },
    };
  }
}

/** Checks an answer from `recover`, or one given to `settle`, and turns its value into a result. */
export async function checkedAnswer<T>(
  answer: Reconciliation<T>,
  toResult: (value: T) => Awaitable<string>,
): Promise<Reconciliation<string>> {
  if (answer?.applied === true) return { applied: true, value: await toResult(answer.value) };
  if (answer && answer.applied !== false)
    fail('recover must answer, and settle be given, { applied: true, value }, { applied: false } or undefined');
  return answer || undefined;
}
