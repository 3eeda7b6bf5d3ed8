import {
  aCount,
  aFunction,
  anAmount,
  check,
  numberThat,
  oneOf,
  type Rule,
  type Rules,
  withOptions,
} from '../control/check.js';
import type { Clock } from '../control/system.js';
import { aClock } from '../engine/options.js';
import type { IdempotencyEvent } from './events.js';
import type { IdempotencyStore, Isolation } from './store.js';

/** What a keyed handler is given. */
export interface IdempotencyContext<Tx = unknown> {
  /** Derived from the scope and the key, and the same on every run. Pass it to a downstream that deduplicates. */
  readonly key: string;
  /** Declares, before the handler finishes, that nothing happened. Its result is not stored, and the key is free again. */
  release(): void;
  /** Under `transact`, keeps the handler's writes although it answers with a 4xx. Call it before responding. */
  commit(): void;
  /** Under `transact`, the client of the transaction that also holds the record. */
  readonly tx: Tx;
}

/** Options of `createIdempotency` and of every middleware. Durations are milliseconds. */
export interface ProtocolOptions<Tx = unknown> {
  store: IdempotencyStore<Tx>;
  /** How long a result is kept. Default 24 hours. */
  ttlMs?: number;
  /** A handler that has not renewed its lease for this long counts as crashed. Default 30000. */
  leaseMs?: number;
  /** How long a duplicate waits for a running handler's result before it is refused. Default 0. */
  waitMs?: number;
  /** `'rerun'` runs a handler again after an unknown outcome. Safe only if it passes its derived key on. Default `'fail'`. */
  onCrash?: 'fail' | 'rerun';
  /** The store counts as unreachable after this long. Default 2000. */
  storeTimeoutMs?: number;
  /** A larger result reaches its first caller, but is not kept. Default 4 MiB. */
  maxResultBytes?: number;
  /** Hears the failures that no caller is given in full, such as the store's. Default: a `console.error`. */
  onError?: (error: unknown) => unknown;
  /** Hears each run, replay, refusal, unknown outcome and store failure. It is not awaited. Default none. */
  onEvent?: (event: IdempotencyEvent) => unknown;
  /** The isolation level under `transact`. Default: the database's own. */
  isolation?: Isolation;
  /** Default: the real clock. */
  clock?: Clock;
}

export type ProtocolSettings = Readonly<ProtocolOptions & Required<Pick<ProtocolOptions, keyof typeof DEFAULTS>>>;

const TEN_YEARS_MS = 3.2e11;
const aDuration = numberThat((ms) => ms >= 1 && ms <= TEN_YEARS_MS, 'a number of milliseconds from 1 to ten years');
const aStore: Rule = (value) => !(value as IdempotencyStore | undefined)?.claim && 'a store, such as memoryStore()';

const LEVELS: Isolation[] = ['read committed', 'repeatable read', 'serializable'];

/** SQL and each ORM have their own spelling, such as `READ COMMITTED` and `ReadCommitted`. */
function levelNamed(name: unknown): Isolation | undefined {
  const letters = `${name}`.replace(/[\s_-]/g, '').toLowerCase();
  return LEVELS.find((level) => level.replace(' ', '') === letters);
}

const RULES: Rules<ProtocolOptions> = {
  store: aStore,
  ttlMs: aDuration,
  leaseMs: aDuration,
  waitMs: anAmount,
  onCrash: oneOf('fail', 'rerun'),
  storeTimeoutMs: aDuration,
  maxResultBytes: aCount,
  onError: aFunction,
  onEvent: aFunction,
  isolation: (value) => oneOf(...LEVELS)(levelNamed(value)),
  clock: aClock,
};

const DEFAULTS = {
  ttlMs: 24 * 3_600_000,
  leaseMs: 30_000,
  waitMs: 0,
  onCrash: 'fail',
  storeTimeoutMs: 2000,
  maxResultBytes: 4 * 2 ** 20,
  onError: (error: unknown) => console.error('secondwind:', error),
};

export function protocolSettings<Own extends object>(
  options: object,
  ownDefaults: object,
  ownRules: Readonly<Record<string, Rule>>,
): ProtocolSettings & Own {
  const settings = withOptions({ ...DEFAULTS, ...ownDefaults }, options, {
    ...RULES,
    ...ownRules,
  }) as ProtocolSettings & Own;
  check('store', settings.store, aStore);
  return { ...settings, isolation: levelNamed(settings.isolation) };
}
