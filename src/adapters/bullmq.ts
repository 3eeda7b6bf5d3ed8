import type { Job, Processor } from 'bullmq';
import {
  type Attempt,
  aFunction,
  CALL_RULES,
  type Classification,
  type CommonOptions,
  check,
  classify,
  DEFAULTS,
  type Fields,
  PERMANENT,
  PermanentError,
  type PolicyEvent,
  runOneAttempt,
  type Settings,
  sha256,
  wallTime,
  withOptions,
} from '../extend/index.js';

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
  // What a quick inner retry gave up on may well succeed in a minute.
  supervise: true,
};
const { reconcile: _reconcile, signal: _signal, idempotencyKey: _key, ...JOB_RULES } = CALL_RULES;

/** Whether this is an error by which a processor puts its job off. That is no failure. */
function putsOff(error: unknown): boolean {
  const { name, message } = (error ?? {}) as Fields;
  return (
    ['DelayedError', 'WaitingError', 'WaitingChildrenError'].includes(name) || message === 'bullmq:rateLimitExceeded'
  );
}

function classifyJobFailure(failure: unknown): Classification {
  if (putsOff(failure) || (failure as Fields | undefined)?.name === 'UnrecoverableError') return PERMANENT;
  const verdict = classify(failure);
  return verdict.kind === 'permanent' ? verdict : { ...verdict, kind: 'transient' };
}

const asError = (reason: unknown): unknown =>
  typeof reason === 'object' && reason ? reason : new DOMException(`${reason ?? 'cancelled'}`, 'AbortError');

/** An idempotency key that is the same on every attempt of a job, in any worker. An id that is used again gets another. */
export const jobKey = (job: Pick<Job, 'queueQualifiedName' | 'id' | 'timestamp'>): string =>
  sha256(JSON.stringify([job.queueQualifiedName, job.id, job.timestamp])).slice(0, 32);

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
    let isPutOff = false;

    async function send(attempt: Attempt): Promise<Result> {
      // BullMQ's reason is a string, or nothing.
      cancellation?.addEventListener('abort', () => attempt.cancel(asError(cancellation.reason)));
      try {
        // As BullMQ does, we make a signal only for a processor that takes one.
        return await processor(
          job,
          token,
          processor.length === 1 || processor.length === 2 ? undefined : attempt.signal,
        );
      } catch (error) {
        isPutOff = putsOff(error);
        throw error;
      }
    }

    const settings = Object.assign({}, shared, {
      name: shared.name ?? job.queueName,
      maxAttempts,
      deadlineMs: Math.max(0, job.timestamp + (opts.delay ?? 0) + shared.deadlineMs - wallTime()),
      onEvent: shared.onEvent && ((event: PolicyEvent) => !isPutOff && shared.onEvent?.(event)),
    });
    const transport = { safety: { isIdempotent: shared.idempotent !== false }, send, classify: classifyJobFailure };
    const past = { attempts: attemptsMade, backoffMs: (attemptsMade && job.delay) || undefined };
    const report = await runOneAttempt(settings, transport, past);
    if (report.type === 'success') return report.value as Result;
    if (report.retryInMs !== undefined)
      Object.assign(opts, { attempts: maxAttempts, backoff: { type: 'fixed', delay: Math.ceil(report.retryInMs) } });
    throw report.error;
  };
}
