import { classifyWith } from '../classify/classify.js';
import { type Classification, type Fields, NOT_SENT } from '../classify/verdict.js';
import { headerReader } from '../classify/wait-headers.js';
import type { Attempt } from '../engine/attempt.js';
import { Call } from '../engine/call.js';
import { TimeoutError } from '../engine/errors.js';
import { ignore } from '../engine/events.js';
import type { Guard } from '../engine/guard.js';
import type { RequestDraft, RequestHeaders } from './draft.js';
import { keyFor } from './key.js';
import { type HttpSettings, includesOrigin, type Place, parseUrl } from './options.js';

export const READ_TIMEOUT_MS = 30_000;

const READ = 3;
const SAFE = 2;
const IDEMPOTENT = 1;
/** Each rank implies those below it. */
const METHOD_RANKS: Record<string, number | undefined> = {
  GET: READ,
  HEAD: READ,
  OPTIONS: SAFE,
  QUERY: SAFE,
  PUT: IDEMPOTENT,
  DELETE: IDEMPOTENT,
  TRACE: IDEMPOTENT,
  POST: 0,
};

/** What any HTTP client's call needs: when a request is safe to repeat, how it may change, and how long a read may take. */
export abstract class HttpCall<Draft extends RequestDraft<RequestHeaders, unknown>> extends Call {
  declare readonly settings: HttpSettings;
  declare readonly draft: Draft;
  declare readonly isRead: boolean;
  /** The header that holds the idempotency key. */
  declare readonly keyHeader: string;
  /** The request carries a key. `ownKey` is also set once a hook has read one. */
  declare readonly isKeyed: boolean;
  /** Whether a redirect came before a failure, or `undefined` if there is no telling. */
  declare redirected: boolean | undefined;
  declare readonly home: string | undefined;

  /** Finds the request's key in its headers, or adds the one that the options call for. */
  constructor(settings: HttpSettings, guard: Guard, draft: Draft, place: Place | undefined) {
    const [header, key, isGenerated] = keyFor(settings, draft, place?.origin);
    const rank = METHOD_RANKS[draft.method] ?? METHOD_RANKS[draft.method.toUpperCase()] ?? 0;
    super(settings, undefined, guard);
    this.draft = draft;
    this.home = place?.origin;
    this.endpoint = place?.pathname;
    this.keyHeader = header;
    this.ownKey = key;
    this.isKeyed = !!key;
    this.innerEffect = isGenerated || key;
    this.isRead = rank === READ;
    this.isWrite = rank < SAFE;
    this.isIdempotent = settings.idempotent ?? !!(key || rank);
  }

  /** Sends the draft, as it now is, to `url`. */
  abstract transmit(attempt: Attempt, url: string): Promise<unknown>;

  /** `body` gives the same bytes at each use, unless it is a stream. It may still be on its way. */
  setBody(body: unknown, isStream: boolean): void {
    // The call may be refused before any attempt awaits it.
    if (body instanceof Promise) body.catch(ignore);
    this.draft.body = body;
    this.isSingleUse = isStream && !this.settings.body;
  }

  override invoke(attempt: Attempt): Promise<unknown> {
    const { target, draft } = this;
    const mustPrepare = this.settings.body || this.last || draft.body instanceof Promise;
    if (!mustPrepare) return this.transmit(attempt, this.aim(target));
    return this.prepare(attempt).then(() => this.transmit(attempt, this.aim(target)));
  }

  private async prepare(attempt: Attempt): Promise<void> {
    const { settings, last, draft: request } = this;
    const { signal } = attempt.useController();
    try {
      request.body = await (settings.body ? settings.body() : request.body);
      if (last) {
        const { error, value } = last.describe();
        const response = value ?? (error as Fields | undefined)?.response;
        await settings.beforeRetry?.({ request, attempt: attempt.ordinal, error, response, signal });
        if (this.isKeyed) request.headers.set(this.keyHeader, this.ownKey as string);
      }
      if (signal.aborted || this.aborting) throw signal.reason ?? this.aborting?.error;
    } catch (error) {
      attempt.verdict ??= NOT_SENT;
      throw error;
    }
  }

  /** The URL, moved to a target, unless a hook has sent it to another origin. */
  private aim(target: unknown): string {
    const { url } = this.draft;
    const parsed = target ? parseUrl(url, this.home) : undefined;
    return parsed && parsed.origin === this.home ? target + parsed.pathname + parsed.search : url;
  }

  /** Tells the server how long this attempt will wait, if the options say so. */
  stamp(headers: RequestHeaders, url: string): void {
    const { propagate, inboundMs } = this.settings;
    if (!propagate || (propagate !== true && !includesOrigin(propagate, parseUrl(url)?.origin))) return;
    // The next service lets a write run on past this, but would cut a read short.
    const leftMs = Math.min(
      this.nextTimeoutMs(),
      this.timeLeft(),
      inboundMs?.(!this.isRead) ?? Infinity,
      Number(headers.get('x-deadline-ms')) || Infinity,
    );
    if (leftMs < Infinity) headers.set('x-deadline-ms', `${Math.ceil(leftMs) || 1}`);
    headers.set('x-retry-attempt', `${this.attempts}`);
  }

  override verdictOn(failure: unknown): Classification {
    const verdict = classifyWith(failure, this.redirected);
    try {
      return verdict.status
        ? this.#byStatus(verdict, verdict.status, (failure as Fields).response ?? failure)
        : verdict;
    } catch {
      // A getter that throws must not replace the failure being judged.
      return { ...verdict, mayHaveApplied: true };
    }
  }

  /** What a status means for this request. */
  #byStatus(verdict: Classification, status: number, response: Fields): Classification {
    const { kind, retryAfterMs } = verdict;
    const header = headerReader(response.headers ?? {});
    const hasRival = this.attempts > 1 + (this.history?.length ?? 0);
    // Otherwise a 409 is the application's own conflict.
    const isStillRunning =
      status === 409 &&
      this.isKeyed &&
      (kind === 'transient' || retryAfterMs !== undefined || this.mayHaveApplied || hasRival) &&
      header('x-should-retry') !== 'false' &&
      !header('idempotent-replayed');
    const { notAppliedStatuses = [421, 425] } = this.settings;
    const mayHaveApplied = !!(this.redirected || response.redirected) || !notAppliedStatuses.includes(status);
    return isStillRunning
      ? { ...verdict, mayHaveApplied, kind: 'transient', throttled: true }
      : { ...verdict, mayHaveApplied };
  }

  /** A write is never cut off by default, since that would turn a slow success into an unknown outcome. */
  override nextTimeoutMs(): number {
    const timeouts = this.history?.filter(({ error }) => error instanceof TimeoutError).length;
    return this.settings.timeoutMs ?? (this.isRead ? READ_TIMEOUT_MS * (timeouts ? 2 ** timeouts : 1) : Infinity);
  }
}
