import { sha256 } from './digest.js';
import { IdempotencyError } from './errors.js';
import {
  type Awaitable,
  type ClaimAnswer,
  RECORD_VERSION,
  type RecordStore,
  type RecordUpdate,
  type StoredRecord,
} from './store.js';
import type { StoreAccess } from './store-access.js';

/** How a run ended that left its outcome unknown. */
export interface Failure {
  /** What its caller was given, or `undefined` if it broke off with nothing to replay. */
  readonly result: string | undefined;
  /** Less than a lease has passed, so an effect that timed out may still land. */
  readonly isRecent: boolean;
}

/** A store has no method that only reads. So a read is a claim, with a record that expires at once. */
const PROBE: RecordUpdate = {
  version: RECORD_VERSION,
  fingerprint: '',
  owner: 'probe',
  leaseMs: 0,
  ttlMs: 1,
  result: '',
};

const hideProbe = (found: ClaimAnswer): ClaimAnswer =>
  typeof found === 'object' && found.owner === PROBE.owner ? 'locked' : found;

/** Reads the record at `id`, if there is one. */
export async function readRecord(access: StoreAccess, store: RecordStore, id: string): Promise<ClaimAnswer> {
  const found = await access.ask(() => store.claim(id, PROBE, access));
  return hideProbe(found) === found ? found : undefined;
}

export function checkVersion({ version }: StoredRecord): void {
  // Retryable, since a newer server in the same rollout can answer.
  if (version !== RECORD_VERSION)
    throw new IdempotencyError('store-unavailable', `this release cannot read a record of version ${version}`);
}

/** One run's writes to the record of one key. They have no time limit: `StoreAccess.ask` adds that. */
export class KeyRecord {
  readonly id: string;
  readonly fingerprint: string;
  readonly owner: string;
  readonly #access: StoreAccess;
  readonly #store: RecordStore;

  constructor(access: StoreAccess, store: RecordStore, id: string, fingerprint: string, owner: string) {
    this.id = id;
    this.fingerprint = fingerprint;
    this.owner = owner;
    this.#access = access;
    this.#store = store;
  }

  claim(): Awaitable<ClaimAnswer> {
    return this.#store.claim(this.id, this.#leased(), this.#access);
  }

  /** What a claim's answer says that another run holds, or `undefined` if the key is ours. */
  rivalIn(found: ClaimAnswer): ClaimAnswer {
    // A driver that resends a command after reconnecting makes a claim meet itself.
    const isOurs = typeof found === 'object' && found.owner === this.owner && found.result === undefined;
    return isOurs ? undefined : hideProbe(found);
  }

  renew(): Awaitable<boolean> {
    return this.#replace(this.owner, this.#leased());
  }

  finish(result: string): Awaitable<boolean> {
    return this.#replace(this.owner, this.#record(0, result));
  }

  release(): Awaitable<boolean> {
    return this.#replace(this.owner, undefined);
  }

  /** Takes a lapsed record from its owner, to run the handler again or else to store the `result` that was found. */
  takeOver(from: StoredRecord, result?: string): Awaitable<boolean> {
    return this.#replace(from.owner, result === undefined ? this.#leased() : this.#record(0, result));
  }

  /**
   * Leaves the record as a crash would: lapsed and without a result, so that another run can take it over.
   * The failure goes into a record of its own beside it, whose lease times how long an effect may still land.
   */
  async fail(result = ''): Promise<boolean> {
    const { leaseMs, onCrash } = this.#access.settings;
    const failure = this.#record(leaseMs, result);
    // Under `rerun` each retry leaves one more, and none is replayed, so they are not kept for long.
    const kept = onCrash === 'rerun' ? { ...failure, ttlMs: 2 * failure.leaseMs } : failure;
    const found = await this.#store.claim(this.#failureId(this.owner), kept, this.#access);
    if (hideProbe(found) === 'locked') throw new Error('the record of a failure was being read as it was written');
    return this.#replace(this.owner, this.#record(0));
  }

  /** The failure that left `lapsed` behind, or `undefined` if that was a crash. */
  async failureOf(lapsed: StoredRecord): Promise<Failure | undefined> {
    const found = await readRecord(this.#access, this.#store, this.#failureId(lapsed.owner));
    if (found === 'locked') return { result: undefined, isRecent: true };
    return found && { result: found.result || undefined, isRecent: !found.isLapsed };
  }

  #failureId(owner: string): string {
    return sha256(`failure/${this.id}/${owner}`);
  }

  #replace(owner: string, record: RecordUpdate | undefined): Awaitable<boolean> {
    return this.#store.replace(this.id, owner, record, this.#access);
  }

  #leased(): RecordUpdate {
    return this.#record(this.#access.settings.leaseMs);
  }

  #record(leaseMs: number, result?: string): RecordUpdate {
    const { fingerprint, owner } = this;
    const ttlMs = Math.ceil(leaseMs + this.#access.settings.ttlMs);
    return { version: RECORD_VERSION, fingerprint, owner, leaseMs: Math.ceil(leaseMs), ttlMs, result };
  }
}
