import { fail } from '../control/check.js';
import { uuid } from '../control/system.js';
import { ignore } from '../engine/events.js';
import type { Reconciliation } from '../engine/options.js';
import { IdempotencyError } from './errors.js';
import { sha256 } from './identity.js';
import type { IdempotencyContext, ProtocolSettings } from './options.js';
import {
  type Awaitable,
  type IdempotencyStore,
  RECORD_VERSION,
  type RecordUpdate,
  type StoredRecord,
} from './store.js';
import { StoreAccess } from './store-access.js';

/** One keyed call, whatever carried it. */
export interface Job {
  /** The key in its scope. */
  readonly name: string;
  /** The payload, in a form that is equal for equal payloads. */
  readonly payload: string;
  readonly inTransaction: boolean;
  /**
   * Does the work, and gives the result to store. A rejection rolls a transaction back; outside one, it counts as a crash.
   * `stopRenewing` is for a handler that may never finish.
   */
  perform(context: IdempotencyContext, stopRenewing: () => void): Promise<string>;
  recover?(derivedKey: string): Promise<Reconciliation<string>>;
}

const RAN = undefined;
const BUSY = false;
/** A stored result to replay, or what became of the job otherwise. */
type Outcome = string | typeof RAN | typeof BUSY;

const FIRST_POLL_MS = 10;
const LONGEST_POLL_MS = 200;
const RENEWALS_PER_LEASE = 3;

/** Rolls back the transaction of a handler that called `release()`. */
const RELEASED = Symbol('released');

/** The idempotency protocol: claim the key, run under a lease, store the result. */
export class Protocol {
  readonly access: StoreAccess;
  readonly #options: ProtocolSettings;
  readonly #ownerPrefix = uuid();
  #runs = 0;

  constructor(options: ProtocolSettings) {
    this.#options = options;
    this.access = new StoreAccess(options);
  }

  checkTransactions(): void {
    if (!this.#options.store.transaction) fail('transact needs a store with transactions, such as postgresStore');
  }

  /** Runs the job and gives `undefined`, or gives the stored result of an earlier run, or throws an `IdempotencyError`. */
  async execute(job: Job): Promise<string | undefined> {
    const { store, waitMs } = this.#options;
    const { clock } = this.access;
    const id = sha256(job.name);
    // Salted with the key, so that a stored hash does not give away a guessable payload.
    const fingerprint = sha256(job.name + job.payload);
    const lease = this.#record(fingerprint, `${this.#ownerPrefix}-${this.#runs++}`, this.#options.leaseMs);
    const waitUntil = waitMs && clock.now() + waitMs;

    for (let pollMs = FIRST_POLL_MS; ; pollMs = Math.min(2 * pollMs, LONGEST_POLL_MS)) {
      const outcome = await (job.inTransaction
        ? this.#inTransaction(id, lease, job)
        : this.#underLease(store, id, lease, job));
      if (outcome !== BUSY) return outcome;
      const leftMs = waitMs && waitUntil - clock.now();
      if (leftMs <= 0) throw new IdempotencyError('in-progress');
      await new Promise<void>((wake) => clock.setTimer(wake, Math.max(1, Math.min(pollMs, leftMs))));
    }
  }

  async #underLease(store: IdempotencyStore, id: string, lease: RecordUpdate, job: Job): Promise<Outcome> {
    const { access } = this;
    let claiming: Awaitable<StoredRecord | 'locked' | undefined>;
    let found: Awaited<typeof claiming>;
    try {
      found = await access.ask(() => {
        claiming = store.claim(id, lease);
        return claiming;
      });
    } catch (error) {
      // The claim may have landed, or may yet. Left there, it would look like a crash of a handler that never ran.
      const release = (): void => access.persist(() => store.replace(id, lease.owner, undefined));
      if (claiming) Promise.resolve(claiming).then((late) => isOurs(late, lease) && release(), release);
      throw error;
    }
    const outcome = isOurs(found, lease) ? RAN : await this.#meet(store, id, lease, job, found);
    if (outcome !== RAN) return outcome;

    let isReleased = false;
    let last: RecordUpdate | undefined;
    const stopRenewing = this.#renew(store, id, lease);
    try {
      const release = (): void => {
        isReleased = true;
      };
      last = this.#record(
        lease.fingerprint,
        lease.owner,
        0,
        await job.perform({ key: id, release, tx: undefined }, stopRenewing),
      );
    } finally {
      // Without a result, the lease lapses at once.
      const record = isReleased ? undefined : (last ?? this.#record(lease.fingerprint, lease.owner, 0));
      const write = (): Awaitable<boolean> => store.replace(id, lease.owner, record);
      stopRenewing();
      try {
        if (!(await access.ask(write)))
          access.tell(new Error('a handler outlived its lease, so its result was not stored'));
      } catch {
        // The work is done, so its caller gets the result all the same.
        access.persist(write);
      }
    }
  }

  async #inTransaction(id: string, lease: RecordUpdate, job: Job): Promise<Outcome> {
    const { access } = this;
    try {
      return await access.transaction(async (store, tx) => {
        const found = await access.ask(() => store.claim(id, lease));
        const outcome = isOurs(found, lease) ? RAN : await this.#meet(store, id, lease, job, found);
        if (outcome !== RAN) return outcome;
        let isReleased = false;
        const release = (): void => {
          isReleased = true;
        };
        const result = await job.perform({ key: id, release, tx }, ignore);
        if (isReleased) throw RELEASED;
        const finished = this.#record(lease.fingerprint, lease.owner, 0, result);
        if (!(await access.ask(() => store.replace(id, lease.owner, finished)))) {
          throw new IdempotencyError('handler-failed', 'the handler ended its own transaction');
        }
      });
    } catch (error) {
      if (error !== RELEASED) throw error;
    }
  }

  /** Deals with a key that an earlier run holds. `RAN` means that it is now ours to run. */
  async #meet(
    store: IdempotencyStore,
    id: string,
    lease: RecordUpdate,
    job: Job,
    found: StoredRecord | 'locked' | undefined,
  ): Promise<Outcome> {
    if (typeof found !== 'object') return BUSY;
    const { access } = this;
    if (found.version !== RECORD_VERSION) {
      // Retryable, since a newer server in the same rollout can answer.
      throw new IdempotencyError('store-unavailable', `this release cannot read a record of version ${found.version}`);
    }
    if (found.fingerprint !== lease.fingerprint) throw new IdempotencyError('payload-mismatch');
    if (found.result !== undefined) return found.result;
    if (!found.isLapsed) return BUSY;

    // Asked before taking over, so that an owner that is only slow can still store the true result meanwhile.
    const answer = await job.recover?.(id).catch(access.tell);
    if (!answer && this.#options.onCrash !== 'rerun') throw new IdempotencyError('outcome-unknown');
    const result = answer?.applied ? answer.value : undefined;
    const record = result === undefined ? lease : this.#record(lease.fingerprint, lease.owner, 0, result);
    return (await access.ask(() => store.replace(id, found.owner, record))) ? result : BUSY;
  }

  /** Renews the lease until the returned function is called. A renewal does not wait for the one before it. */
  #renew(store: IdempotencyStore, id: string, lease: RecordUpdate): () => void {
    const { access } = this;
    const renew = async (): Promise<void> => {
      cancelTimer = access.upkeepClock.setTimer(renew, lease.leaseMs / RENEWALS_PER_LEASE);
      try {
        if (!(await access.ask(() => store.replace(id, lease.owner, lease)))) cancelTimer();
      } catch {
        // It has been reported, and the next renewal may get through.
      }
    };
    let cancelTimer = access.upkeepClock.setTimer(renew, lease.leaseMs / RENEWALS_PER_LEASE);
    return () => cancelTimer();
  }

  #record(fingerprint: string, owner: string, leaseMs: number, result?: string): RecordUpdate {
    const ttlMs = Math.ceil(leaseMs + this.#options.ttlMs);
    return { version: RECORD_VERSION, fingerprint, owner, leaseMs: Math.ceil(leaseMs), ttlMs, result };
  }
}

/** A driver that resends a command after reconnecting makes a claim meet itself. */
const isOurs = (found: StoredRecord | 'locked' | undefined, lease: RecordUpdate): boolean =>
  !found || (found !== 'locked' && found.owner === lease.owner);

/** Checks a `recover` hook's answer, and turns its value into a result. */
export async function recovered<T>(
  answer: Reconciliation<T>,
  toResult: (value: T) => Awaitable<string>,
): Promise<Reconciliation<string>> {
  if (answer?.applied === true) return { applied: true, value: await toResult(answer.value) };
  if (answer && answer.applied !== false)
    fail('recover must answer { applied: true, value }, { applied: false } or undefined');
  return answer || undefined;
}
