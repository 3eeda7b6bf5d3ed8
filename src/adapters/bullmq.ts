import type { Job, Processor } from 'bullmq';
import { type Classification, type Fields, PERMANENT } from '../classify/verdict.js';
import { aFunction, check, isObject, withOptions } from '../control/check.js';
import { wallTime } from '../control/system.js';
import type { Attempt } from '../engine/attempt.js';
import { Call } from '../engine/call.js';
import { PermanentError } from '../engine/errors.js';
import type { PolicyEvent } from '../engine/events.js';
import { innerEnding, type Reason } from '../engine/explain.js';
import { runCall } from '../engine/loop.js';
import { CALL_RULES, type CommonOptions, DEFAULTS, type Settings } from '../engine/options.js';
import { release } from '../engine/release.js';
import { sha256 } from '../idempotency/digest.js';

/** Options of `withRetries`. Those that are not listed here are as for `retry`. */
export interface JobRetryOptions<Result = unknown> extends Omit<CommonOptions<Result>, 'reconcile' | 'signal'> {
  /** A job's own `attempts` comes first. Default 20. */
  maxAttempts?: number;
  /** Default 1000. */
  baseDelayMs?: number;
  /** Default one hour. */
  maxDelayMs?: number;
  /** Counted from when the job was due. Default none. */
  deadlineMs?: number;
  /** Default 24 hours. */
  maxRetryAfterMs?: number;
}

const JOB_DEFAULTS: Settings = {
  ...DEFAULTS,
  maxAttempts: 20,
  baseDelayMs: 1000,
  maxDelayMs: 3_600_000,
  maxRetryAfterMs: 86_400_000,
};
const { reconcile: _reconcile, signal: _signal, idempotencyKey: _key, ...JOB_RULES } = CALL_RULES;

/** Errors by which a processor puts its job off, read as "name message". They are no failures. */
const PUTS_OFF = /^(Delayed|Waiting|WaitingChildren)Error |bullmq:rateLimitExceeded$/;

/** An idempotency key that is the same on every attempt of a job, in any worker. An id that is used again gets another. */
export const jobKey = (job: Pick<Job, 'queueQualifiedName' | 'id' | 'timestamp'>): string =>
  sha256(JSON.stringify([job.queueQualifiedName, job.id, job.timestamp])).slice(0, 32);

/** One attempt of a job. Where the engine would back off, it notes the wait and ends, and BullMQ does the waiting. */
class JobCall extends Call {
  /** Set once the engine has decided on a retry. */
  declare delayMs: number | undefined;
  declare isPutOff: boolean | undefined;
  /** BullMQ's signal for this run of the job. */
  declare cancellation: AbortSignal | undefined;

  override invoke(attempt: Attempt): unknown {
    // What a quick inner retry gave up on may well succeed in a minute, so `verdictOn` reads its ending in our own way.
    attempt.callsBefore = Infinity;
    this.cancellation?.addEventListener('abort', function () {
      // BullMQ's reason may be a string, and only an object can tell us how an inner call ended.
      attempt
        .useController()
        .abort(isObject(this.reason) ? this.reason : new DOMException(`${this.reason ?? 'cancelled'}`, 'AbortError'));
    });
    return super.invoke(attempt);
  }

  override verdictOn(failure: unknown): Classification {
    const { name, message } = (failure ?? {}) as Fields;
    this.isPutOff = PUTS_OFF.test(`${name} ${message}`);
    if (this.isPutOff || name === 'UnrecoverableError') return PERMANENT;
    const verdict = super.verdictOn(failure);
    const [inner, , effect] = innerEnding(failure, this.serial) ?? [];
    const mayHaveApplied = inner?.mayHaveApplied ?? verdict.mayHaveApplied;
    if (effect === true && mayHaveApplied) this.isIdempotent = false;
    // An inner call may have retried what looks permanent, such as a keyed 409. A wrapper around its failure still counts.
    const isPermanent = inner?.reason === 'permanent' || (verdict.kind === 'permanent' && !(inner && verdict.status));
    return { ...verdict, mayHaveApplied, kind: isPermanent ? 'permanent' : 'transient' };
  }

  override async sleepFor(ms: number): Promise<undefined> {
    this.delayMs = Math.ceil(ms);
  }

  override interruption(now?: number): Reason | undefined {
    return this.delayMs === undefined ? super.interruption(now) : 'already-retried';
  }
}

/** Wraps a processor, so that BullMQ retries its jobs by our classification and backoff, and heeds a server's wait. */
export function withRetries<Data, Result, Name extends string = string>(
  processor: Processor<Data, Result, Name>,
  options?: JobRetryOptions<NoInfer<Result>>,
): Processor<Data, Result, Name> {
  check('the processor', processor, aFunction);
  const shared = withOptions(JOB_DEFAULTS, options, JOB_RULES);

  return async (job, token, cancellation) => {
    const { opts, attemptsMade } = job;
    const maxAttempts = opts.attempts || shared.maxAttempts;
    // BullMQ reads this, from memory, once the job has failed. Until we decide on a retry, this attempt is the last.
    opts.attempts = attemptsMade + 1;
    if (shared.idempotent === false && job.stalledCounter) {
      throw new PermanentError('its worker stopped midway, and the job is not safe to repeat');
    }
    // The call ends when its retry is handed to BullMQ, which is no give-up.
    const onEvent = (event: PolicyEvent): unknown =>
      !call.isPutOff && (event.type !== 'give-up' || call.delayMs === undefined) && shared.onEvent?.(event);
    const deadlineMs = Math.max(0, job.timestamp + (opts.delay ?? 0) + shared.deadlineMs - wallTime());
    const own = { name: shared.name ?? job.queueName, maxAttempts, deadlineMs, onEvent: shared.onEvent && onEvent };
    const settings = Object.assign({}, shared, own);
    const call: JobCall = new JobCall(settings, (context) =>
      // As BullMQ does, we make a signal only for a processor that takes one.
      processor(job, token, processor.length === 1 || processor.length === 2 ? undefined : context.signal),
    );
    call.cancellation = cancellation;
    call.attempts = attemptsMade;
    call.backoffMs = (attemptsMade && job.delay) || undefined;
    try {
      const result = await runCall(call);
      const verdict = call.last?.verdict;
      if (!verdict) return result as Result;
      release(result);
      throw new Error(verdict.status ? `HTTP ${verdict.status}` : 'the result is a failure', { cause: result });
    } finally {
      if (call.delayMs !== undefined)
        Object.assign(opts, { attempts: maxAttempts, backoff: { type: 'fixed', delay: call.delayMs } });
    }
  };
}
