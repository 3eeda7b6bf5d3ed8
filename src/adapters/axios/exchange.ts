import {
  type AxiosAdapter,
  AxiosError,
  AxiosHeaders,
  type AxiosResponse,
  type InternalAxiosRequestConfig as Config,
} from 'axios';
import {
  type Attempt,
  type Classification,
  type Fields,
  type HttpExchange,
  ignore,
  isStream,
  PERMANENT,
  type RequestDraft,
  snapshot,
} from '../../extend/client.js';

/** What axios refuses on its own side, and would refuse again, read as "code message". */
const OWN_REFUSAL = /^ERR_(BAD_OPTION|BAD_REQUEST|NOT_SUPPORT|FR_)|^ERR_BAD_RESPONSE maxContentLength size of \d/;

/** A failing status that `validateStatus` accepts. It is retried like any other, and resolves if it is the last. */
export class AcceptedFailure extends AxiosError {}

type Draft = RequestDraft<AxiosHeaders, unknown>;

function repeatable(data: Fields | undefined, headers: AxiosHeaders): unknown {
  if (!data || isStream(data)) return data;
  // axios has put a content type on a form, which lacks the boundary.
  if (data[Symbol.toStringTag] === 'FormData') headers.delete('content-type');
  // Node's adapter takes a Buffer, and no other view.
  return (data.constructor as Fields)?.isBuffer?.(data)
    ? (data.constructor as Fields).from(data)
    : snapshot(data as never, headers);
}

/** One request of an axios instance, after its interceptors and transforms. */
export class AxiosExchange implements HttpExchange<AxiosHeaders, AxiosResponse> {
  readonly request: Draft;
  readonly signal: AbortSignal | undefined;
  readonly hasOwnTimeout: boolean;
  readonly onStart: HttpExchange['onStart'];
  readonly #sender: AxiosAdapter;
  readonly #config: Config;
  readonly #successes: unknown[] = [];
  #onCancel: ((reason: unknown) => void) | undefined;

  constructor(sender: AxiosAdapter, config: Config, url: string) {
    const { headers, data, signal, method = 'get', cancelToken } = config;
    this.request = { url, method: method.toUpperCase(), headers, body: repeatable(data, headers) };
    this.signal = signal as AbortSignal | undefined;
    this.hasOwnTimeout = !!config.timeout;
    this.#sender = sender;
    this.#config = config;
    if (!cancelToken) return;
    this.onStart = (abort) => {
      this.#onCancel = abort;
      (cancelToken as Fields).subscribe(abort);
    };
  }

  /** False for what `fallback` or `reconcile` gave. */
  hasReceived(response: unknown): boolean {
    return this.#successes.includes(response);
  }

  /** The call has ended. */
  close(): void {
    (this.#config.cancelToken as Fields | undefined)?.unsubscribe(this.#onCancel);
  }

  copyHeaders(headers: AxiosHeaders): AxiosHeaders {
    return new AxiosHeaders(headers);
  }

  send(request: Draft, attempt: Attempt): Promise<AxiosResponse> {
    return this.#sender(this.#configFor(request, attempt)).then((response) => this.#judgeStatus(response));
  }

  classify(failure: unknown): Classification | undefined {
    const { code, message, response } = (failure ?? {}) as Fields;
    const isRefused = response
      ? response.status < 400 && /^Request failed with status/.test(message)
      : OWN_REFUSAL.test(`${code} ${message}`);
    return isRefused ? PERMANENT : undefined;
  }

  /** Only Node's adapter says whether it followed a redirect. */
  mayHaveRedirected(failure: unknown): boolean {
    const request: Fields | undefined = (failure as Fields | undefined)?.request;
    const hops = (request?._redirectable ?? request)?._redirectCount;
    return hops === undefined ? !request?.getHeader : hops > 0;
  }

  /** The fetch adapter's stream cannot be cancelled while it waits, and is closed by the attempt's signal. */
  discard(result: unknown): void {
    const response: Fields | undefined = (result as Fields | undefined)?.response ?? result;
    if (this.#config.responseType === 'stream') response?.data?.on?.('error', ignore).destroy();
  }

  /** A copy costs more than the rest of the call, so a plain first attempt has the request's own. */
  #configFor(request: Draft, attempt: Attempt): Config {
    const given = this.#config;
    const needsSignal = attempt.canBeCut || given.responseType === 'stream';
    if (!needsSignal && attempt.number === 1 && request === this.request && request.body === given.data) return given;

    const config: Config = Object.assign(Object.create(Object.getPrototypeOf(given)), given);
    config.data = request.body;
    config.headers = new AxiosHeaders(request.headers);
    // The adapter has put the first body's length there.
    if (attempt.number > 1 && !isStream(request.body)) config.headers.delete('content-length');
    if (request.url !== this.request.url) Object.assign(config, { url: request.url, baseURL: undefined });
    // Once the fetch adapter has rejected, nothing can close its stream.
    if (given.responseType === 'stream') config.validateStatus = null;
    if (needsSignal) config.signal = attempt.signal;
    return config;
  }

  #judgeStatus(response: AxiosResponse): AxiosResponse {
    const { status, config, request } = response;
    const isRefused = this.#config.responseType === 'stream' && this.#config.validateStatus?.(status) === false;
    if (status < 400 && !isRefused) {
      this.#successes.push(response);
      return response;
    }
    const code = status >= 400 && status < 500 ? AxiosError.ERR_BAD_REQUEST : AxiosError.ERR_BAD_RESPONSE;
    throw new (isRefused ? AxiosError : AcceptedFailure)(
      `Request failed with status code ${status}`,
      code,
      config,
      request,
      response,
    );
  }
}
