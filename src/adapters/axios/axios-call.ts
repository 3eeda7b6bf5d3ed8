import {
  type AxiosAdapter,
  AxiosError,
  AxiosHeaders,
  type AxiosResponse,
  type InternalAxiosRequestConfig as Config,
} from 'axios';
import { type Classification, type Fields, PERMANENT } from '../../classify/verdict.js';
import type { Attempt } from '../../engine/attempt.js';
import { ignore } from '../../engine/events.js';
import type { Guard } from '../../engine/guard.js';
import { isStream, snapshot } from '../../http/body.js';
import type { RequestDraft } from '../../http/draft.js';
import { HttpCall, READ_TIMEOUT_MS } from '../../http/http-call.js';
import type { HttpSettings, Place } from '../../http/options.js';

/** What axios refuses on its own side, and would refuse again, read as "code message". */
const OWN_REFUSAL = /^ERR_(BAD_OPTION|BAD_REQUEST|NOT_SUPPORT|FR_)|^ERR_BAD_RESPONSE maxContentLength size of \d/;

/** The adapter that sends each attempt. */
export interface Sender {
  readonly adapter: AxiosAdapter;
  /** In Node's adapter alone, axios's `timeout` spares a long download that keeps moving. */
  readonly hasIdleTimeout: boolean;
}

/** A failing status that `validateStatus` accepts. It is retried like any other, and resolves if it is the last. */
export class AcceptedFailure extends AxiosError {}

/** One request of an axios instance, after its interceptors and transforms. */
export class AxiosCall extends HttpCall<RequestDraft<AxiosHeaders, unknown>> {
  declare readonly givenUrl: string;
  readonly #sender: Sender;
  readonly #config: Config;
  readonly #needsIdleTimeout: boolean;
  /** Failing responses whose bodies hold a socket. */
  #streams: [response: Fields, attempt: Attempt][] | undefined;

  constructor(settings: HttpSettings, guard: Guard, sender: Sender, config: Config, url: string, place?: Place) {
    const { headers, data, signal, method = 'get' } = config;
    super(settings, guard, { url, method: method.toUpperCase(), headers, body: data }, place);
    this.givenUrl = url;
    this.#sender = sender;
    this.#config = config;
    if (signal) this.signals = [...this.signals, signal as AbortSignal];
    this.#needsIdleTimeout =
      this.isRead && sender.hasIdleTimeout && !config.timeout && this.nextTimeoutMs() === Infinity;
    if (!data) return;
    const isStreaming = isStream(data);
    // axios has put a content type on a form, which lacks the boundary.
    if (!isStreaming && data[Symbol.toStringTag] === 'FormData') headers.delete('content-type');
    // Node's adapter takes a Buffer, and no other view.
    const isBuffer = data.constructor?.isBuffer?.(data);
    const copy = isStreaming ? data : isBuffer ? data.constructor.from(data) : snapshot(data, headers);
    this.setBody(copy, isStreaming);
  }

  override transmit(attempt: Attempt, url: string): Promise<AxiosResponse> {
    this.dropStreams();
    const config = this.#configFor(attempt, url);
    if (this.#needsIdleTimeout) config.timeout = READ_TIMEOUT_MS * 2 ** (attempt.ordinal - 1);
    const sending = this.#sender.adapter(config).then((response) => this.#judgeStatus(response));
    if (config.responseType === 'stream') sending.catch((error) => this.#hold(error?.response, attempt));
    return sending;
  }

  /** A copy costs more than the rest of the call, so a plain first attempt has the request's own. */
  #configFor(attempt: Attempt, url: string): Config {
    const { settings, draft } = this;
    const given = this.#config;
    const canBeCut = this.nextTimeoutMs() < Infinity || this.deadlineAt < Infinity || this.signals.length;
    const needsSignal = canBeCut || this.guard?.hedger || given.responseType === 'stream';
    const isChanged = attempt.ordinal > 1 || url !== this.givenUrl || draft.body !== given.data || settings.propagate;
    if (!needsSignal && !isChanged) return given;

    const config: Config = Object.assign(Object.create(Object.getPrototypeOf(given)), given);
    config.data = draft.body;
    config.headers = new AxiosHeaders(draft.headers);
    // The adapter has put the first body's length there.
    if (attempt.ordinal > 1 && !isStream(draft.body)) config.headers.delete('content-length');
    this.stamp(config.headers, url);
    if (url !== this.givenUrl) Object.assign(config, { url, baseURL: undefined });
    // Once the fetch adapter has rejected, nothing can close its stream.
    if (given.responseType === 'stream') config.validateStatus = null;
    if (needsSignal) config.signal = attempt.useController().signal;
    return config;
  }

  /** An attempt lasts until its whole body is in, unless that is a stream, and no default may cut a download off. */
  override nextTimeoutMs(): number {
    const config = this.#config;
    return config.responseType === 'stream' && !config.timeout
      ? super.nextTimeoutMs()
      : (this.settings.timeoutMs ?? Infinity);
  }

  override verdictOn(failure: unknown): Classification {
    const { code, message, request, response } = (failure ?? {}) as Fields;
    const isRefused = response
      ? response.status < 400 && /^Request failed with status/.test(message)
      : OWN_REFUSAL.test(`${code} ${message}`);
    if (isRefused) return PERMANENT;
    // Only Node's adapter says whether it followed a redirect.
    const hops = (request?._redirectable ?? request)?._redirectCount ?? (request?.getHeader ? 0 : 1);
    this.redirected ||= hops > 0;
    return super.verdictOn(failure);
  }

  /** Frees the sockets of the failing responses, but for the one that goes to the caller. */
  dropStreams(kept?: unknown): void {
    for (const [response, { controller }] of this.#streams?.splice(0) ?? []) {
      if (response === kept) continue;
      // The fetch adapter's stream cannot be cancelled while it waits, so the request is aborted.
      response.data?.on?.('error', ignore).destroy();
      controller?.abort();
    }
  }

  #judgeStatus(response: AxiosResponse): AxiosResponse {
    const { status, config, request } = response;
    const isRefused = this.#config.responseType === 'stream' && this.#config.validateStatus?.(status) === false;
    if (status < 400 && !isRefused) return response;
    const code = status >= 400 && status < 500 ? AxiosError.ERR_BAD_REQUEST : AxiosError.ERR_BAD_RESPONSE;
    throw new (isRefused ? AxiosError : AcceptedFailure)(
      `Request failed with status code ${status}`,
      code,
      config,
      request,
      response,
    );
  }

  #hold(response: Fields | undefined, attempt: Attempt): void {
    if (response) this.#streams = [...(this.#streams ?? []), [response, attempt]];
  }
}
