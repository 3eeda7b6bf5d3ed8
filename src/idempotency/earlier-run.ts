import { IdempotencyError } from './errors.js';
import type { Job, Replay } from './job.js';
import { checkVersion, type KeyRecord } from './key-record.js';
import type { StoredRecord } from './store.js';
import type { StoreAccess } from './store-access.js';

/** Deals with a key that an earlier run holds. `'ours'` means that it has been taken over, and the handler may run. */
export async function meetEarlierRun(
  access: StoreAccess,
  record: KeyRecord,
  job: Job,
  found: StoredRecord | 'locked',
): Promise<Replay | 'busy' | 'ours'> {
  if (found === 'locked') return 'busy';
  checkVersion(found);
  if (found.fingerprint !== record.fingerprint) throw new IdempotencyError('payload-mismatch');
  if (found.result !== undefined) return { result: found.result, isFinal: true };
  if (!found.isLapsed) return 'busy';

  const mayRerun = access.settings.onCrash === 'rerun';
  // Read before `recover` is asked, since its "not applied" counts only if the wait was over by then.
  const failure = mayRerun ? undefined : await record.failureOf(found);
  // Asked before taking over, so that an owner that is only slow can still store the true result meanwhile.
  const answer = await job.recover?.().catch(access.report);

  if (answer?.applied) {
    const isStored = await access.ask(() => record.takeOver(found, answer.value));
    return isStored ? { result: answer.value, isFinal: true } : 'busy';
  }
  if (mayRerun || (answer && !failure?.isRecent)) {
    return (await access.ask(() => record.takeOver(found))) ? 'ours' : 'busy';
  }
  if (answer) return 'busy';

  access.emit({ type: 'unsettled', key: record.id });
  if (!failure?.result) throw new IdempotencyError('outcome-unknown');
  return { result: failure.result, isFinal: !job.recover };
}
