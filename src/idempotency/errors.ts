import { type Classification, SECONDWIND } from '../classify/verdict.js';

const PROBLEMS = {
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
} as const;

/** Each way in which a keyed call can be refused. */
export type IdempotencyProblem = keyof typeof PROBLEMS;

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

  constructor(code: IdempotencyProblem, detail?: string, options?: { cause?: unknown }) {
    const [status, title] = PROBLEMS[code];
    super(detail ? `${title}: ${detail}` : title, options);
    const isRetryable = status === 409 || status === 503;
    this.code = code;
    this.status = status;
    this.retryAfterMs = isRetryable ? RETRY_AFTER_MS : undefined;
    withVerdict(this, {
      kind: isRetryable ? 'transient' : status === 500 ? 'already-retried' : 'permanent',
      mayHaveApplied: isRetryable || status === 500,
      throttled: status === 409,
      retryAfterMs: this.retryAfterMs,
    });
  }
}

export const titleOf = (code: IdempotencyProblem): string => PROBLEMS[code][1];

/** The work has finished, so it must not run again, whatever became of its record. */
export const damaged = (cause?: unknown): IdempotencyError =>
  new IdempotencyError('result-not-stored', 'its stored result is damaged', { cause });
