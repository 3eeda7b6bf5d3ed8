import { aCount, withOptions } from '../../control/check.js';
import { type Clock, systemClock } from '../../control/system.js';
import { aClock } from '../../engine/options.js';
import type { IdempotencyStore, RecordUpdate, UnsettledKey } from '../store.js';
import { oldest } from './oldest.js';

/** Options of `memoryStore`. When it is full, new keys are refused until old ones expire. */
export interface MemoryStoreOptions {
  /** Default 1,000,000. */
  maxKeys?: number;
  /** The total length of the stored results. Default 256 MiB. Unless this is higher, records take at most a sixth of the heap. */
  maxBytes?: number;
  /** Default: the real clock. */
  clock?: Clock;
}

interface Entry {
  record: RecordUpdate;
  writtenAt: number;
}

/** A full store looks for expired records at most this often. */
const SWEEP_GAP_MS = 1000;
/** More than one, so that the sweep outruns the writes. */
const CHECKS_PER_CLAIM = 2;

/** The heap that a record takes besides its result, measured on Node 20 and rounded up. */
const RECORD_BYTES = 500;
/** V8's limit counts its young generation, which holds no records, and the application needs room too. */
const SHARE_OF_HEAP = 1 / 6;

/** Workers do not say how large their heap is. */
const heapLimit = (): number =>
  globalThis.process?.getBuiltinModule?.('node:v8')?.getHeapStatistics().heap_size_limit || Infinity;

/** V8 keeps a text at two bytes a character once it has been made from any text that needs that. */
const heapBytes = (records: number, characters: number): number => records * RECORD_BYTES + characters * 2;

/** Keeps records in this process. They are lost when it ends, and other processes do not see them. */
export function memoryStore(options?: MemoryStoreOptions): IdempotencyStore<never> {
  const defaults = { maxKeys: 1_000_000, maxBytes: 256 * 2 ** 20, clock: systemClock };
  const { maxKeys, maxBytes, clock } = withOptions(defaults, options, {
    maxKeys: aCount,
    maxBytes: aCount,
    clock: aClock,
  });
  const maxHeapBytes = Math.max(heapLimit() * SHARE_OF_HEAP, 2 * (options?.maxBytes ?? 0));
  const entries = new Map<string, Entry>();
  let bytes = 0;
  /** No record expires sooner. */
  let firstExpiry = Infinity;
  let sweep: Iterator<string, undefined> | undefined;
  let sweptAt = -Infinity;

  const isFull = (): boolean =>
    entries.size >= maxKeys || bytes >= maxBytes || heapBytes(entries.size, bytes) >= maxHeapBytes;

  function live(id: string, now: number): Entry | undefined {
    const entry = entries.get(id);
    if (!entry || now < entry.writtenAt + entry.record.ttlMs) return entry;
    bytes -= entry.record.result?.length ?? 0;
    entries.delete(id);
  }

  /** Goes round the records a few at a time, so that expiry needs no timer. */
  function dropExpired(count: number, now: number): void {
    for (let checked = 0; checked < count; checked++) {
      sweep ??= entries.keys();
      const id = sweep.next().value;
      if (id === undefined) sweep = undefined;
      else live(id, now);
    }
  }

  function noteExpiry(record: RecordUpdate, now: number): void {
    if (now + record.ttlMs < firstExpiry) firstExpiry = now + record.ttlMs;
  }

  return {
    claim(id, record) {
      const now = clock.now();
      const found = live(id, now);
      if (found) {
        const { version, fingerprint, owner, result, leaseMs } = found.record;
        return { version, fingerprint, owner, result, isLapsed: now >= found.writtenAt + leaseMs };
      }
      if (now >= firstExpiry) {
        const mustSweepAll = isFull() && now >= sweptAt + SWEEP_GAP_MS;
        if (mustSweepAll) sweptAt = now;
        dropExpired(mustSweepAll ? entries.size + 1 : CHECKS_PER_CLAIM, now);
      }
      // A record with a result tells of work that is done, so it is never refused.
      if (isFull() && record.result === undefined) {
        const limits = `maxKeys ${maxKeys}, maxBytes ${maxBytes}, ${Math.round(maxHeapBytes / 2 ** 20)} MiB of heap`;
        throw new Error(`memoryStore is full, with ${entries.size} records (its limits: ${limits})`);
      }
      bytes += record.result?.length ?? 0;
      entries.set(id, { record, writtenAt: now });
      noteExpiry(record, now);
    },

    replace(id, owner, record) {
      const now = clock.now();
      const entry = live(id, now);
      if (entry?.record.owner !== owner) return false;
      const isFinished = entry.record.result !== undefined;
      if (record && record.owner !== owner && (isFinished || now < entry.writtenAt + entry.record.leaseMs))
        return false;
      if (isFinished) return true;
      if (!record) return entries.delete(id);
      entry.record = record;
      entry.writtenAt = now;
      bytes += record.result?.length ?? 0;
      noteExpiry(record, now);
      return true;
    },

    unsettled(limit) {
      const now = clock.now();
      const found: UnsettledKey[] = [];
      for (const [key, { record, writtenAt }] of entries) {
        const ageMs = now - writtenAt - record.leaseMs;
        if (record.result === undefined && ageMs >= 0 && live(key, now)) found.push({ key, ageMs });
      }
      return oldest(found, limit);
    },
  };
}
