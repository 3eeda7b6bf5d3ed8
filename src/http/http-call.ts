import { classifyWith } from '../classify/classify.js';
import type { Classification, Fields } from '../classify/verdict.js';
import { headerReader } from '../classify/wait-headers.js';
import { aString, check, fail } from '../control/check.js';
import { uuid } from '../control/system.js';
import { Call } from '../engine/call.js';
import { TimeoutError } from '../engine/errors.js';
import type { Guard } from '../engine/guard.js';
import { type HttpSettings, includesOrigin, parseUrl } from './options.js';

const IDEMPOTENT_METHOD = /^(GET|HEAD|OPTIONS|TRACE|PUT|DELETE|QUERY)$/i;
const READ_TIMEOUT_MS = 30_000;

/** A request's headers, which the call may add to. */
export interface RequestHeaders {
  get(name: string): unknown;
  set(name: string, value: string): unknown;
}

/** What any HTTP client's call needs: when a request is safe to repeat, and how long a read may take. */
export class HttpCall extends Call {
  declare readonly settings: HttpSettings;
  declare readonly isRead: boolean;
  /** The header that holds the idempotency key. */
  declare readonly keyHeader: string;
  declare readonly isKeyed: boolean;
  /** Whether a redirect came before a failure, or `undefined` if there is no telling. */
  declare redirected: boolean | undefined;
  readonly #origin: string | undefined;

  /** Finds the request's key in `headers`, or adds the one that the options call for. */
  constructor(settings: HttpSettings, guard: Guard, method: string, url: URL | undefined, headers: RequestHeaders) {
    const { autoKey, idempotencyKey } = settings;
    const auto = url && autoKey && includesOrigin(autoKey.origins, url.origin) ? autoKey : undefined;
    const name = auto?.header ?? 'Idempotency-Key';
    let key = (headers.get(name) as string | undefined) || idempotencyKey;
    if (!key && auto && /^P(OST|ATCH)$/i.test(method)) {
      key = (auto.generate ?? uuid)();
      check('generate()', key, aString);
    }
    if (key) {
      // A missing id arrives as one of these words. As a key, it would make the server replay another order's answer.
      if (/^(undefined|null|NaN|\[object.*)$/.test(key)) fail(`${name} is "${key}"`);
      if (key !== (idempotencyKey ?? key)) fail(`${name} differs from idempotencyKey`);
      headers.set(name, key);
    }

    super(settings, undefined, guard);
    this.endpoint = url?.pathname;
    this.ownKey = key;
    this.keyHeader = name;
    this.isKeyed = !!key;
    this.isRead = /^(GET|HEAD)$/i.test(method);
    this.isWrite = !/^(GET|HEAD|OPTIONS|QUERY)$/i.test(method);
    this.#origin = url?.origin;
    this.isIdempotent = settings.idempotent ?? (!!key || IDEMPOTENT_METHOD.test(method));
  }

  /** The URL, moved to a target, unless a hook has sent it to another origin. */
  aim(url: string, target: unknown): string {
    const parsed = target ? parseUrl(url, this.#origin) : undefined;
    return parsed && parsed.origin === this.#origin ? target + parsed.pathname + parsed.search : url;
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
    const { status, kind, retryAfterMs } = verdict;
    if (!status) return verdict;
    const response: Fields = (failure as Fields).response ?? failure;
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
    return { ...verdict, mayHaveApplied, ...(isStillRunning && { kind: 'transient', throttled: true }) };
  }

  /** A write is never cut off by default, since that would turn a slow success into an unknown outcome. */
  override nextTimeoutMs(): number {
    const timeouts = this.history?.filter(({ error }) => error instanceof TimeoutError).length ?? 0;
    return this.settings.timeoutMs ?? (this.isRead ? READ_TIMEOUT_MS * 2 ** timeouts : Infinity);
  }
}
