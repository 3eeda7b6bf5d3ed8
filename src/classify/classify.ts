import { isObject } from '../control/check.js';
import { classifyStatus } from './status.js';
import { DATABASES, LAST_RESORT, MESSAGES, NETWORK } from './tables.js';
import { ABORTED, type Classification, type Fields, lookUp, PERMANENT, SECONDWIND, UNKNOWN } from './verdict.js';

/** Bounds the walk through causes and aggregates, which may be huge or cyclic. */
export const MOST_ERRORS_READ = 64;

/** `redirected` says whether an HTTP redirect came before the failure, where the caller can tell. */
export function classifyWith(failure: unknown, redirected?: boolean): Classification {
  let readsLeft = MOST_ERRORS_READ;

  /** An aggregate could succeed if any member could, and may have been applied if any member may. */
  function readMembers(errors: unknown[]): Classification | undefined {
    const verdicts = errors.slice(0, MOST_ERRORS_READ).map(read);
    const mayHaveApplied = verdicts.some((verdict) => verdict?.mayHaveApplied !== false);
    const best = verdicts.find((verdict) => verdict && verdict.kind !== 'permanent') ?? verdicts[0];
    return best && { ...best, mayHaveApplied };
  }

  function read(error: unknown): Classification | undefined {
    if (!isObject(error) || readsLeft-- <= 0) return;
    const { name, message, code, errno, errors, $retryable } = error as Fields;
    const text = `${message} ${error.errorLabels}`;
    let verdict: Classification | undefined =
      (error[SECONDWIND] as Classification | undefined) ??
      (error.ajv || /(Zod|Vali|Validation)Error$/.test(name) ? PERMANENT : classifyStatus(error)) ??
      (Array.isArray(errors) ? readMembers(errors) : undefined) ??
      lookUp(NETWORK, `${code} ${error.syscall}`) ??
      // Prisma hides a raw query's own code in `meta`.
      lookUp(DATABASES, errno ? `${errno}` : ((error as Fields).meta?.code ?? code ?? error.errorCode)) ??
      lookUp(DATABASES, error.sqlState) ??
      lookUp(MESSAGES, text) ??
      read(error.cause) ??
      (/^(Abort|Canceled)Error/.test(name) ? ABORTED : lookUp(LAST_RESORT, `${name} ${text}`));

    // The AWS SDK marks its errors, and they describe only its last try.
    const throttled = !!$retryable?.throttling || /^(ThrottlingException|SlowDown)/.test(name);
    if (throttled || $retryable) verdict = { ...verdict, kind: 'transient', mayHaveApplied: !throttled, throttled };
    if ((error as Fields).$metadata?.attempts > 1) {
      return {
        ...verdict,
        kind: verdict?.kind === 'permanent' ? 'permanent' : 'already-retried',
        mayHaveApplied: true,
      };
    }
    // fetch throws the same error for a refused request as for a served one that redirected to a dead port.
    const mayHaveRedirected = redirected ?? (name === 'TypeError' || (error as Fields).request?._redirectCount);
    return verdict && mayHaveRedirected ? { ...verdict, mayHaveApplied: true } : verdict;
  }

  try {
    return read(failure) ?? UNKNOWN;
  } catch {
    // A getter that throws must not replace the failure being judged.
    return UNKNOWN;
  }
}

/** Judges an error or a failing `Response`, following `cause` and `errors`. Never throws. */
export const classify = (failure: unknown): Classification => ({ ...classifyWith(failure) });

/** True only for a failure that is recognised as one that could succeed later. */
export function isTransient(failure: unknown): boolean {
  const { kind } = classifyWith(failure);
  return kind === 'transient' || kind === 'already-retried';
}

/** Whether a transient failure is one of waiting in vain, which leaves the server with work that nobody wants. */
export function isTimeout(failure: unknown, { kind, status }: Classification): boolean {
  if (kind === 'permanent' || status) return status === 504 || status === 408;
  try {
    const { name, code, cause } = failure as Fields;
    return /time(d_?)?out/i.test(`${name} ${code} ${cause?.code}`);
  } catch {
    return false;
  }
}
