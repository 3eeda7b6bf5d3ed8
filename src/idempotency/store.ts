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

/** Keeps idempotency records. Each method is atomic. `storeContract` from `secondwind/testing` checks one. */
export interface IdempotencyStore<Tx = unknown> {
  /**
   * Writes the record and gives `undefined` if `id` is free or expired. Otherwise changes nothing, and gives the
   * record that is there, or `'locked'` if an open transaction hides it.
   */
  claim(id: string, record: RecordUpdate): Awaitable<StoredRecord | 'locked' | undefined>;
  /**
   * Replaces the record that `owner` holds, or deletes it if `record` is undefined, and says whether `owner` held it.
   * A record with a result never changes. One passes to another owner only if it has lapsed and has no result.
   */
  replace(id: string, owner: string, record: RecordUpdate | undefined): Awaitable<boolean>;
  /** Runs `work` in a transaction, given a store and a client bound to it. Commits unless `work` rejects. */
  transaction?<T>(work: (store: IdempotencyStore, tx: Tx) => Promise<T>): Promise<T>;
}

export type Awaitable<T> = T | Promise<T>;
