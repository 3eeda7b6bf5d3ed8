import { systemClock, uuid } from '../control/system.js';
import { type IdempotencyStore, RECORD_VERSION, type RecordUpdate } from '../idempotency/store.js';
import { sleepOn } from './virtual-clock.js';

/** One check of a store. Give each to your test runner. */
export interface ContractCase {
  readonly name: string;
  /** Rejects if the store breaks the rule. */
  run(): Promise<void>;
}

/** Options of `storeContract`. */
export interface StoreContractOptions {
  /** Lets the store's time pass. Default: a real wait. */
  sleep?: (ms: number) => Promise<unknown>;
}

const HOUR_MS = 3_600_000;
const BRIEF_MS = 20;

const lease = (owner: string, fields?: Partial<RecordUpdate>): RecordUpdate => ({
  version: RECORD_VERSION,
  fingerprint: 'payload',
  owner,
  leaseMs: HOUR_MS,
  ttlMs: HOUR_MS,
  ...fields,
});

function same(actual: unknown, expected: unknown, rule: string): void {
  const [got, wanted] = [actual, expected].map((value) => JSON.stringify(value)?.slice(0, 200));
  if (JSON.stringify(actual) !== JSON.stringify(expected)) throw new Error(`${rule}: expected ${wanted}, got ${got}`);
}

/** The rules that every idempotency store must keep. The cases use fresh ids, so one store can serve them all. */
export function storeContract(
  getStore: () => IdempotencyStore | Promise<IdempotencyStore>,
  options?: StoreContractOptions,
): ContractCase[] {
  const sleep = options?.sleep ?? ((ms: number) => sleepOn(systemClock, ms));

  /** The record's owner, lapse and result. */
  async function read(store: IdempotencyStore, id: string): Promise<unknown> {
    const found = await store.claim(id, lease('reader'));
    return typeof found === 'object' ? [found.owner, found.isLapsed, found.result ?? null] : found;
  }

  const cases: Record<string, (store: IdempotencyStore, id: string) => Promise<void>> = {
    async 'a claim takes a free id, and shows the record to later ones'(store, id) {
      same(await store.claim(id, lease('a', { version: 7 })), undefined, 'the first claim');
      const found = await store.claim(id, lease('b', { fingerprint: 'other' }));
      same(
        typeof found === 'object' && [found.version, found.fingerprint],
        [7, 'payload'],
        'the version and fingerprint',
      );
      same(await read(store, id), ['a', false, null], 'the record');
    },

    async 'one of many simultaneous claims wins'(store, id) {
      const answers = await Promise.all(Array.from({ length: 30 }, (_, index) => store.claim(id, lease(`${index}`))));
      same(answers.filter((answer) => answer === undefined).length, 1, 'winners');
    },

    async 'a result is kept exactly'(store, id) {
      for (const result of ['', `'"\\ $1 %s \n é 😀`, 'x'.repeat(2 ** 20)]) {
        const own = `${id}'${result.length}`;
        await store.claim(own, lease('a'));
        same(await store.replace(own, 'a', lease('a', { result })), true, 'storing');
        same(await read(store, own), ['a', false, result], 'the record');
      }
    },

    async 'only the owner changes a record'(store, id) {
      same(await store.replace(id, 'a', lease('a')), false, 'replacing nothing');
      await store.claim(id, lease('a'));
      same(await store.replace(id, 'b', lease('b', { result: 'r' })), false, "another's result");
      same(await store.replace(id, 'b', undefined), false, "another's release");
      same(await read(store, id), ['a', false, null], 'the record');
    },

    async 'a release frees the id'(store, id) {
      await store.claim(id, lease('a'));
      same(await store.replace(id, 'a', undefined), true, 'releasing');
      same(await store.claim(id, lease('b')), undefined, 'the next claim');
    },

    async 'a finished record never changes'(store, id) {
      await store.claim(id, lease('a'));
      await store.replace(id, 'a', lease('a', { leaseMs: 0, result: 'first' }));
      same(await store.replace(id, 'a', lease('a', { result: 'second' })), true, 'a repeated write');
      await store.replace(id, 'a', lease('a'));
      await store.replace(id, 'a', undefined);
      same(await store.replace(id, 'a', lease('b')), false, 'taking over');
      same(await read(store, id), ['a', true, 'first'], 'the record');
    },

    async 'a lease lapses unless renewed'(store, id) {
      await store.claim(id, lease('a', { leaseMs: BRIEF_MS }));
      await sleep(2 * BRIEF_MS);
      same(await read(store, id), ['a', true, null], 'the lapsed record');
      same(await store.replace(id, 'a', lease('a')), true, 'renewing');
      same(await store.replace(id, 'a', lease('b')), false, 'taking over a live lease');
      same(await read(store, id), ['a', false, null], 'the renewed record');
    },

    async 'one successor takes over a lapsed lease, and its old owner is fenced off'(store, id) {
      await store.claim(id, lease('a', { leaseMs: 0 }));
      const won = await Promise.all(
        Array.from({ length: 10 }, (_, index) => store.replace(id, 'a', lease(`${index}`))),
      );
      same(won.filter(Boolean).length, 1, 'successors');
      same(await store.replace(id, 'a', lease('a', { result: 'stale' })), false, "the old owner's result");
      same(await read(store, id), [`${won.indexOf(true)}`, false, null], 'the record');
    },

    async 'an expired record is gone'(store, id) {
      await store.claim(id, lease('a'));
      await store.replace(id, 'a', lease('a', { ttlMs: BRIEF_MS, result: 'old' }));
      await sleep(2 * BRIEF_MS);
      same(await store.claim(id, lease('b')), undefined, 'the next claim');
      same(await read(store, id), ['b', false, null], 'the new record');
    },

    async 'a claim can carry a result'(store, id) {
      await store.claim(id, lease('a', { result: 'r' }));
      same(await read(store, id), ['a', false, 'r'], 'the record');
    },

    async 'unsettled, if the store has it, lists only lapsed records without a result, oldest first'(store, id) {
      if (!store.unsettled) return;
      await store.claim(`${id}-older`, lease('a', { leaseMs: 0 }));
      await store.claim(`${id}-expired`, lease('a', { leaseMs: 0, ttlMs: BRIEF_MS }));
      await sleep(2 * BRIEF_MS);
      await store.claim(`${id}-newer`, lease('a', { leaseMs: 0 }));
      await store.claim(`${id}-running`, lease('a'));
      await store.claim(`${id}-finished`, lease('a', { leaseMs: 0, result: '' }));
      const own = (await store.unsettled(1_000_000)).filter(({ key }) => key.startsWith(id));
      same(
        own.map(({ key }) => key.slice(id.length)),
        ['-older', '-newer'],
        'the keys',
      );
      same((own[0]?.ageMs ?? 0) >= BRIEF_MS, true, "the older one's age");
      same((await store.unsettled(1)).length, 1, 'the keys within a limit of 1');
    },

    async 'a transaction, if the store has them, commits or leaves nothing'(store, id) {
      if (!store.transaction) return;
      const failure = new Error('roll back');
      const failing = store.transaction(async (inner) => {
        await inner.claim(id, lease('a'));
        throw failure;
      });
      same((await failing.catch((error) => error)) === failure, true, "the work's own error");
      same(
        await store.transaction(async (inner) => inner.claim(id, lease('b'))),
        undefined,
        'a claim after the rollback',
      );
      same(await read(store, id), ['b', false, null], 'the committed record');
    },
  };

  return Object.entries(cases).map(([name, check]) => ({ name, run: async () => check(await getStore(), uuid()) }));
}
