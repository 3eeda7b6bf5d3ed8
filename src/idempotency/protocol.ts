import { aCount, aString, check, fail, withOptions } from '../control/check.js';
import { uuid } from '../control/system.js';
import type { Reconciliation } from '../engine/options.js';
import { Activity } from './activity.js';
import { Backlog } from './backlog.js';
import { IdempotencyError, isIdempotencyError } from './errors.js';
import type { Job, Replay } from './job.js';
import { checkVersion, KeyRecord, readRecord } from './key-record.js';
import { runUnderLease } from './leased-run.js';
import type { ProtocolSettings } from './options.js';
import type { RecordStore, UnsettledKey } from './store.js';
import { StoreAccess } from './store-access.js';
import { runInTransaction } from './transaction-run.js';

/** What an operator, and a process that is shutting down, can ask. `Value` is a result, as `recover` would give it. */
export interface IdempotencyControls<Value = unknown> {
  /** Resolves once running handlers have ended and their records are written. Await it before closing the store's client. */
  drain(): Promise<void>;
  /** Lists keys whose handler crashed or failed with an unknown outcome, oldest first. `limit` defaults to 100. */
  unsettled(options?: { limit?: number }): Promise<UnsettledKey[]>;
  /** Stores the result of a derived key, or with `applied: false` frees it. Gives false if it was not unsettled. */
  settle(key: string, answer: Reconciliation<Value>): Promise<boolean>;
}

/** Who stores results, each in a form that the other cannot replay. An owner's token begins with it. */
const CARRIERS = { http: 'the middleware', call: 'createIdempotency' };

const FIRST_POLL_MS = 10;
const LONGEST_POLL_MS = 200;

/** The idempotency protocol, whatever carries the calls. */
export class Protocol {
  readonly access: StoreAccess;
  readonly activity = new Activity();
  readonly #backlog: Backlog;
  readonly #carrier: keyof typeof CARRIERS;
  #ownerPrefix: string | undefined;
  #runs = 0;

  constructor(settings: ProtocolSettings, carrier: keyof typeof CARRIERS) {
    this.access = new StoreAccess(settings);
    this.#backlog = new Backlog(this.access, this.activity);
    this.#carrier = carrier;
  }

  checkTransactions(): void {
    if (!this.access.settings.store.transaction)
      fail('transact needs a store with transactions, such as postgresStore');
  }

  /** Runs the job, or gives an earlier run's result, or throws an `IdempotencyError`. */
  async execute(job: Job): Promise<Replay | 'ran'> {
    const { access } = this;
    const { store, waitMs } = access.settings;
    const owner = this.#newOwner();
    const recordIn = (own: RecordStore): KeyRecord => new KeyRecord(access, own, job.id, job.fingerprint, owner);
    const waitUntil = waitMs && access.clock.now() + waitMs;

    for (let pollMs = FIRST_POLL_MS; ; pollMs = Math.min(2 * pollMs, LONGEST_POLL_MS)) {
      const outcome = await (job.inTransaction
        ? runInTransaction(access, recordIn, job)
        : runUnderLease(access, this.#backlog, recordIn(store), job));
      if (typeof outcome === 'object') access.emit({ type: 'replayed', key: job.id });
      if (outcome !== 'busy') return outcome;
      const leftMs = waitMs && waitUntil - access.clock.now();
      if (leftMs <= 0) throw new IdempotencyError('in-progress');
      await new Promise<void>((wake) => access.clock.setTimer(wake, Math.max(1, Math.min(pollMs, leftMs))));
    }
  }

  /** Tells the listener of an error with which a call is answered, if it is one of ours. */
  noteRefusal(key: string | undefined, error: unknown): void {
    if (isIdempotencyError(error)) this.access.emit({ type: 'refused', key, code: error.code });
  }

  /** `check` validates an answer, and turns its value into a result. */
  controls<Value>(
    check: (answer: Reconciliation<Value>) => Promise<Reconciliation<string>>,
  ): IdempotencyControls<Value> {
    return {
      drain: () => this.activity.drain(),
      unsettled: (options) => this.#unsettled(options),
      settle: async (key, answer) => this.#settle(key, await check(answer)),
    };
  }

  async #unsettled(options: { limit?: number } | undefined): Promise<UnsettledKey[]> {
    const { limit } = withOptions({ limit: 100 }, options, { limit: aCount });
    const { store } = this.access.settings;
    if (!store.unsettled) fail('this store cannot list its records: it has no unsettled() method');
    return store.unsettled(limit);
  }

  async #settle(key: string, answer: Reconciliation<string>): Promise<boolean> {
    const { access } = this;
    const { store } = access.settings;
    check('the key', key, aString);
    const id = key.trim().toLowerCase();
    if (!/^[\da-f]{64}$/.test(id)) fail('settle takes the derived key, as unsettled() and the context give it');
    if (!answer) return false;

    const found = await readRecord(access, store, id);
    if (typeof found !== 'object' || found.result !== undefined || !found.isLapsed) return false;
    checkVersion(found);
    const record = new KeyRecord(access, store, id, found.fingerprint, this.#newOwner());
    // A record can be deleted whether or not it has lapsed. Taking it over first proves that nobody is running it.
    if (!answer.applied) return (await access.ask(() => record.takeOver(found))) && access.ask(() => record.release());

    for (const [carrier, name] of Object.entries(CARRIERS)) {
      if (carrier !== this.#carrier && found.owner.startsWith(`${carrier}:`))
        fail(`this key was run by ${name}, so give its result to the settle() of ${name}`);
    }
    return access.ask(() => record.takeOver(found, answer.value));
  }

  #newOwner(): string {
    // Workers forbid randomness at module level, where a middleware is made.
    this.#ownerPrefix ??= `${this.#carrier}:${uuid()}-`;
    return this.#ownerPrefix + this.#runs++;
  }
}
