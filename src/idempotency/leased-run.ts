import { ignore } from '../control/observe.js';
import type { Backlog } from './backlog.js';
import { meetEarlierRun } from './earlier-run.js';
import { wasNeverSent } from './errors.js';
import { type Completion, type Job, type Replay, Run } from './job.js';
import type { KeyRecord } from './key-record.js';
import type { Awaitable, ClaimAnswer } from './store.js';
import { isPromise, type StoreAccess } from './store-access.js';

export const RENEWALS_PER_LEASE = 3;

/** Runs a job outside a transaction: claim the key, hold a lease while the handler runs, store what it came to. */
export async function runUnderLease(
  access: StoreAccess,
  backlog: Backlog,
  record: KeyRecord,
  job: Job,
): Promise<Replay | 'busy' | 'ran'> {
  let claiming: Awaitable<ClaimAnswer>;
  let rival: ClaimAnswer;
  try {
    const found = await access.ask(() => {
      claiming = record.claim();
      return claiming;
    });
    rival = record.rivalIn(found);
  } catch (error) {
    if (isPromise(claiming)) takeBack(backlog, record, claiming);
    throw error;
  }
  const met = rival ? await meetEarlierRun(access, record, job, rival) : 'ours';
  if (met !== 'ours') return met;

  const stopRenewing = keepRenewing(access, record);
  const run = new Run(record.id, undefined, stopRenewing);
  let completion: Completion | undefined;
  try {
    completion = await job.perform(run);
    return 'ran';
  } finally {
    stopRenewing();
    await conclude(access, backlog, record, run, completion);
  }
}

async function conclude(
  access: StoreAccess,
  backlog: Backlog,
  record: KeyRecord,
  run: Run,
  completion: Completion | undefined,
): Promise<void> {
  let write: () => Awaitable<boolean>;
  access.emit({ type: 'ran', key: record.id });
  if (run.isReleased) write = () => record.release();
  else if (completion && completion.kind !== 'failed') write = () => record.finish(completion.result);
  else {
    write = () => record.fail(completion?.result);
    access.emit({ type: 'unsettled', key: record.id });
  }
  try {
    const wasOurs = await access.ask(write);
    if (!wasOurs) access.report(new Error('a handler outlived its lease, so its result was not stored'));
  } catch {
    // The work is done, so its caller gets the result all the same.
    backlog.add(write);
  }
}

/** A claim that failed may have landed, or may yet. Left there, it would look like a crash of a handler that never ran. */
function takeBack(backlog: Backlog, record: KeyRecord, claiming: Promise<ClaimAnswer>): void {
  const release = (): Awaitable<boolean> => record.release();
  let isFateKnown = false;
  claiming.then(
    (late) => {
      isFateKnown = true;
      if (!record.rivalIn(late)) backlog.add(release);
    },
    (error) => {
      isFateKnown = wasNeverSent(error);
    },
  );
  backlog.addUntilTrue(async () => isFateKnown || release());
}

/** Renews the lease until the returned function is called. A renewal does not wait for the one before it. */
function keepRenewing(access: StoreAccess, record: KeyRecord): () => void {
  const gapMs = access.settings.leaseMs / RENEWALS_PER_LEASE;
  const renew = async (): Promise<void> => {
    cancelTimer = access.upkeepClock.setTimer(tryToRenew, gapMs);
    if (!(await access.ask(() => record.renew()))) cancelTimer();
  };
  // A failure has been reported, and the next renewal may get through.
  const tryToRenew = (): void => void renew().catch(ignore);
  let cancelTimer = access.upkeepClock.setTimer(tryToRenew, gapMs);
  return () => cancelTimer();
}
