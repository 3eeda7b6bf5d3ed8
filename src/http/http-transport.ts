import { classifyWith } from '../classify/classify.js';
import type { Classification, Fields } from '../classify/verdict.js';
import { headerReader, quotaWaitMs } from '../classify/wait-headers.js';
import { routeOf } from '../control/routes.js';
import { release } from '../engine/release.js';
import { type Attempt, NotSent, type Progress, type Safety, type Transport } from '../engine/transport.js';
import { isStream } from './body.js';
import type { RequestDraft, RequestHeaders } from './draft.js';
import type { HttpExchange } from './exchange.js';
import { keyFor } from './key.js';
import { traitsOf } from './methods.js';
import { type HttpSettings, includesOrigin, type Place, parseUrl } from './options.js';

type Draft = RequestDraft<RequestHeaders, unknown>;

/** What any HTTP client's call needs: when a request is safe to repeat, and how it may change. */
export class HttpTransport implements Transport<Fields> {
  readonly safety: Safety;
  readonly endpoint: string | undefined;
  readonly isCopiedIfSilent: boolean;
  readonly signal: AbortSignal | null | undefined;
  readonly onStart: Transport['onStart'];
  readonly #exchange: HttpExchange;
  readonly #settings: HttpSettings;
  readonly #origin: string | undefined;
  readonly #keyHeader: string;
  readonly #isRead: boolean;
  /** The request with `beforeRetry`'s changes so far. It is replaced, and never changed, so that attempts can share it. */
  #latest: Draft;

  /** Finds the request's key in its headers, or adds the one that the options call for. */
  constructor(exchange: HttpExchange, settings: HttpSettings, place: Place | undefined) {
    const { request } = exchange;
    const { header, key, isGenerated } = keyFor(settings, request, place?.origin);
    const { isRead, isWrite, isIdempotent } = traitsOf(request.method);
    this.safety = {
      isIdempotent: settings.idempotent ?? exchange.isIdempotent ?? (isIdempotent || !!key),
      isWrite,
      key,
      isKeyGenerated: isGenerated,
    };
    this.endpoint = place && routeOf(place.pathname);
    this.isCopiedIfSilent = isRead && !exchange.hasOwnTimeout;
    this.signal = exchange.signal;
    this.onStart = exchange.onStart?.bind(exchange);
    this.#exchange = exchange;
    this.#settings = settings;
    this.#origin = place?.origin;
    this.#keyHeader = header;
    this.#isRead = isRead;
    this.#latest = request;
  }

  send(attempt: Attempt): Promise<Fields> {
    const mustPrepare = this.#settings.body || attempt.previous || this.#latest.body instanceof Promise;
    const transmit = (request: Draft): Promise<Fields> =>
      this.#exchange.send(this.#addressed(request, attempt), attempt) as Promise<Fields>;
    return mustPrepare ? this.#prepare(attempt).then(transmit) : transmit(this.#latest);
  }

  statusOf(response: Fields): number | undefined {
    return response.status ?? response.statusCode;
  }

  quotaWaitMs(response: Fields): number | undefined {
    return quotaWaitMs(response?.headers ?? {});
  }

  discard(result: unknown): void {
    if (this.#exchange.discard) this.#exchange.discard(result);
    else release(result);
  }

  isSpent(): boolean {
    const { hasStreamBody, request } = this.#exchange;
    return !this.#settings.body && (hasStreamBody ?? isStream(request.body));
  }

  classify(failure: unknown, progress: Progress): Classification {
    const own = this.#exchange.classify?.(failure);
    if (own) return own;
    const mayHaveRedirected = this.#exchange.mayHaveRedirected(failure);
    const verdict = classifyWith(failure, mayHaveRedirected);
    const { status } = verdict;
    if (!status) return verdict;
    const response: Fields = (failure as Fields).response ?? failure;
    const { notAppliedStatuses = [421, 425] } = this.#settings;
    const mayHaveApplied = mayHaveRedirected || !!response.redirected || !notAppliedStatuses.includes(status);
    return status === 409 && this.#isStillRunning(verdict, response, progress)
      ? { ...verdict, mayHaveApplied, kind: 'transient', throttled: true }
      : { ...verdict, mayHaveApplied };
  }

  /** Whether a 409 says that a request with our key is still running. If not, it is the application's own conflict. */
  #isStillRunning({ kind, retryAfterMs }: Classification, response: Fields, progress: Progress): boolean {
    const header = headerReader(response.headers ?? {});
    const hasRival = progress.attempts > 1 + progress.history.length;
    if (!this.safety.key || header('x-should-retry') === 'false' || header('idempotent-replayed')) return false;
    return kind === 'transient' || retryAfterMs !== undefined || progress.mayHaveApplied || hasRival;
  }

  /** Builds this attempt's own request, with a fresh body and the changes of `beforeRetry`. */
  async #prepare(attempt: Attempt): Promise<Draft> {
    const { body: makeBody, beforeRetry } = this.#settings;
    const { previous } = attempt;
    const request = this.#copy(this.#latest);
    try {
      request.body = await (makeBody ? makeBody() : request.body);
      if (previous && beforeRetry) {
        const { error, value } = previous;
        const response = value ?? (error as Fields | undefined)?.response;
        await beforeRetry({ request, attempt: attempt.number, error, response, signal: attempt.signal });
        if (this.safety.key) request.headers.set(this.#keyHeader, this.safety.key);
      }
    } catch (error) {
      throw new NotSent(error);
    }
    if (attempt.isCancelled) throw new NotSent(new Error('the attempt was cancelled'));
    if (beforeRetry) this.#latest = this.#copy(request);
    return request;
  }

  #copy({ url, method, headers, body }: Draft): Draft {
    return { url, method, headers: this.#exchange.copyHeaders(headers), body };
  }

  /** The request, moved to the attempt's target, and telling the server how long it will wait if the options say so. */
  #addressed(request: Draft, attempt: Attempt): Draft {
    const { propagate } = this.#settings;
    if (!attempt.target && !propagate) return request;
    const own = this.#copy(request);
    const parsed = attempt.target ? parseUrl(own.url, this.#origin) : undefined;
    // A hook may have sent it to another origin.
    if (parsed && parsed.origin === this.#origin) own.url = attempt.target + parsed.pathname + parsed.search;
    if (propagate === true || (propagate && includesOrigin(propagate, parseUrl(own.url)?.origin))) {
      // The next service lets a write run on past the inbound deadline, but would cut a read short.
      const inboundMs = this.#isRead ? Infinity : attempt.inboundMs;
      const givenMs = Number(own.headers.get('x-deadline-ms')) || Infinity;
      const leftMs = Math.min(attempt.timeoutMs, attempt.remainingMs, inboundMs, givenMs);
      if (leftMs < Infinity) own.headers.set('x-deadline-ms', `${Math.ceil(leftMs) || 1}`);
      own.headers.set('x-retry-attempt', `${attempt.number}`);
    }
    return own;
  }
}
