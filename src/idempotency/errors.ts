import { type Classification, type Fields, SECONDWIND } from '../classify/verdict.js';
import { isObject } from '../control/check.js';

/** Each way in which a keyed call can be refused. */
export type IdempotencyProblem =
  | 'key-missing'
  | 'key-invalid'
  | 'scope-empty'
  | 'body-too-large'
  | 'payload-mismatch'
  | 'in-progress'
  | 'outcome-unknown'
  | 'result-not-stored'
  | 'store-unavailable'
  | 'handler-failed'
  | 'commit-rejected'
  | 'commit-conflict';

const PROBLEMS: Record<IdempotencyProblem, readonly [status: number, title: string]> = {
  'key-missing': [400, 'An idempotency key is required'],
  'key-invalid': [400, 'The idempotency key is not valid'],
  'scope-empty': [400, "The caller's identity is unknown"],
  'body-too-large': [413, 'The request body is too large'],
  'payload-mismatch': [422, 'The idempotency key was used with another payload'],
  'in-progress': [409, 'A request with this idempotency key is still running'],
  'outcome-unknown': [500, 'An earlier request with this idempotency key stopped, and its outcome is unknown'],
  'result-not-stored': [500, 'A request with this idempotency key has finished, but its result could not be kept'],
  'store-unavailable': [503, 'The idempotency store is unavailable'],
  'handler-failed': [500, 'The request failed'],
  'commit-rejected': [500, 'The database rejected the transaction, and nothing was applied'],
  'commit-conflict': [503, 'The transaction conflicted with another, and nothing was applied'],
};

const RETRY_AFTER_MS = 1000;

/** Tells secondwind's own retries what to make of an error. */
export function withVerdict<T extends object>(error: T, verdict: Classification): T {
  return Object.defineProperty(error, SECONDWIND, { value: verdict });
}

/** A keyed call was refused, or its result cannot be given. */
export class IdempotencyError extends Error {
  override readonly name = 'IdempotencyError';
  readonly code: IdempotencyProblem;
  /** The HTTP status that stands for it. */
  readonly status: number;
  /** Set if the same call is worth making again, after this long. */
  readonly retryAfterMs: number | undefined;
  /** The part of the message that is fit for a client. The rest quotes the cause. */
  readonly detail: string;

  constructor(code: IdempotencyProblem, reason?: string, options?: { cause?: unknown }) {
    const [status, title] = PROBLEMS[code];
    const detail = reason ? `${title}: ${reason}` : title;
    const causeMessage = (options?.cause as Fields | undefined)?.message;
    super(causeMessage ? `${detail} (${causeMessage})` : detail, options);
    const isRetryable = status === 409 || status === 503;
    this.code = code;
    this.status = status;
    this.detail = detail;
    // A conflict is over at once, so the caller's own backoff is wait enough.
    this.retryAfterMs = isRetryable && code !== 'commit-conflict' ? RETRY_AFTER_MS : undefined;
    withVerdict(this, {
      kind: isRetryable ? 'transient' : status === 500 ? 'already-retried' : 'permanent',
      mayHaveApplied: isRetryable || status === 500,
      throttled: status === 409,
      retryAfterMs: this.retryAfterMs,
    });
  }
}

/** Also true of an error from another copy of the library, such as a store that was loaded through `require`. */
export const isIdempotencyError = (error: unknown): error is IdempotencyError =>
  (error as Fields | undefined)?.name === 'IdempotencyError' && 'detail' in (error as object);

export const titleOf = (code: IdempotencyProblem): string => PROBLEMS[code][1];

/** The work has finished, so it must not run again, whatever became of its record. */
export const damaged = (cause?: unknown): IdempotencyError =>
  new IdempotencyError('result-not-stored', 'its stored result is damaged', { cause });

const neverSent = new WeakSet<object>();

/** A store marks an error that it knows came before a claim was sent. There is then nothing to take back. */
export function markNeverSent<T>(error: T): T {
  if (isObject(error)) neverSent.add(error);
  return error;
}

export const wasNeverSent = (error: unknown): boolean => neverSent.has(error as object);
