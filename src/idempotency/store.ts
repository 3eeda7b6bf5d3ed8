/** The format of the records that this release writes. */
export const RECORD_VERSION = 1;

/** A record to write. Without a `result`, it is a running handler's lease. */
export interface RecordUpdate {
  readonly version: number;
  /** A hash of the payload. */
  readonly fingerprint: string;
  /** A token that is unique to one run, and fences off all others. */
  readonly owner: string;
  /** How long from now, by the store's clock, until the record counts as lapsed. */
  readonly leaseMs: number;
  /** How long from now until the record is gone. */
  readonly ttlMs: number;
  /** Opaque text, free of NUL characters. */
  readonly result?: string;
}

/** A record as read. */
export interface StoredRecord extends Pick<RecordUpdate, 'version' | 'fingerprint' | 'owner' | 'result'> {
  readonly isLapsed: boolean;
}

/** What a claim meets: nothing, a record, or one that an open transaction hides. */
export type ClaimAnswer = StoredRecord | 'locked' | undefined;

/** A key whose handler crashed, or failed with an unknown outcome. */
export interface UnsettledKey {
  /** The derived key, which the handler had as `context.key`. */
  readonly key: string;
  /** The time since the handler failed, or since its lease lapsed. */
  readonly ageMs: number;
}

/** Who is asking the store. A store is free to ignore it. */
export interface StoreCaller {
  /** The caller stops waiting after this long, so work that has not begun by then can be dropped. */
  readonly timeoutMs: number;
  /** Passes a problem that fails no call to the user's `onError`. */
  report(problem: unknown): void;
}

/** A transaction's isolation level. */
export type Isolation = 'read committed' | 'repeatable read' | 'serializable';

/** How to run a transaction. */
export interface TransactionOptions {
  /** Bounds the wait for a connection, and each of the store's own statements. */
  readonly timeoutMs: number;
  /** The database should end the transaction if this process is silent for so long. */
  readonly leaseMs: number;
  /** `undefined` for the database's default. */
  readonly isolation: Isolation | undefined;
}

/** The two methods that every store has. Each is atomic. */
export interface RecordStore {
  /**
   * Writes the record and gives `undefined` if `id` is free or expired. Otherwise changes nothing, and gives the
   * record that is there, or `'locked'` if an open transaction hides it.
   */
  claim(id: string, record: RecordUpdate, caller?: StoreCaller): Awaitable<ClaimAnswer>;
  /**
   * Replaces the record that `owner` holds, or deletes it if `record` is undefined, and says whether `owner` held it.
   * A record with a result never changes. One passes to another owner only if it has lapsed and has no result.
   */
  replace(id: string, owner: string, record: RecordUpdate | undefined, caller?: StoreCaller): Awaitable<boolean>;
}

/** A store that is bound to one open transaction. */
export interface TransactionStore extends RecordStore {
  /** Gives a function that undoes every write made after this call. Without it, a 4xx is rolled back and not stored. */
  savepoint?(): Promise<() => Promise<unknown>>;
  /** The handler has just answered, so any further query of its own must be refused. */
  endHandler?(): void;
}

/** Keeps idempotency records. `storeContract` from `secondwind/testing` checks one. */
export interface IdempotencyStore<Tx = unknown> extends RecordStore {
  /** Lists the oldest records that have lapsed without a result, oldest first. */
  unsettled?(limit: number): Awaitable<UnsettledKey[]>;
  /** Runs `work` in a transaction, given a store and a client bound to it. Resolves only if that has committed. */
  transaction?<T>(work: (store: TransactionStore, tx: Tx) => Promise<T>, options?: TransactionOptions): Promise<T>;
}

/** A value, or a promise of it. */
export type Awaitable<T> = T | Promise<T>;
