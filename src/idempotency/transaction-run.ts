import { meetEarlierRun } from './earlier-run.js';
import { IdempotencyError, isIdempotencyError } from './errors.js';
import { type Job, type Replay, Run } from './job.js';
import type { KeyRecord } from './key-record.js';
import type { RecordStore } from './store.js';
import type { StoreAccess } from './store-access.js';

/** Thrown to roll a transaction back when its handler's own answer stands. */
const ROLL_BACK = Symbol('roll back');

/** Runs a job in the transaction that also holds its record, so that both commit or neither does. */
export async function runInTransaction(
  access: StoreAccess,
  recordIn: (store: RecordStore) => KeyRecord,
  job: Job,
): Promise<Replay | 'busy' | 'ran'> {
  try {
    return await access.transaction(async (store, tx) => {
      const record = recordIn(store);
      const rival = record.rivalIn(await access.ask(() => record.claim()));
      const met = rival ? await meetEarlierRun(access, record, job, rival) : 'ours';
      if (met !== 'ours') return met;

      const undoWrites = job.mayDecline ? await access.ask(() => store.savepoint?.()) : undefined;
      const run = new Run(record.id, tx, () => store.endHandler?.());
      const { kind, result } = await job.perform(run).finally(() => access.emit({ type: 'ran', key: record.id }));
      if (run.isReleased || kind === 'failed') throw ROLL_BACK;
      if (kind === 'declined' && !run.keepsWrites) {
        if (!undoWrites) throw ROLL_BACK;
        await access.ask(undoWrites);
      }
      const isStored = await access.ask(() => record.finish(result));
      if (!isStored)
        throw new IdempotencyError('handler-failed', undefined, {
          cause: new Error('the handler ended its own transaction'),
        });
      return 'ran';
    });
  } catch (error) {
    if (error === ROLL_BACK) return 'ran';
    // A store may find that the key is busy in a way that fails the transaction.
    if (isIdempotencyError(error) && error.code === 'in-progress') return 'busy';
    throw error;
  }
}
