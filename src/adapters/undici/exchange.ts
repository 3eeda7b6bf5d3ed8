import type { Dispatcher } from 'undici';
import type { Attempt, Fields, HttpExchange, Place, RequestDraft } from '../../extend/client.js';
import { repeatable } from './body.js';
import { AttemptHandler } from './handler.js';
import { PlainHeaders } from './headers.js';
import type { Relay } from './relay.js';

/** undici's function that sends one request. */
export type Dispatch = Dispatcher['dispatch'];
type Options = Dispatcher.DispatchOptions;
type Draft = RequestDraft<PlainHeaders, unknown>;

const originOf = ({ origin = '' }: Options): string =>
  typeof origin === 'string' ? origin.replace(/\/$/, '') : origin.origin;

/** One request through the interceptor. */
export class UndiciExchange implements HttpExchange<PlainHeaders, AttemptHandler> {
  readonly request: Draft;
  readonly place: Place;
  readonly hasStreamBody: boolean;
  readonly isIdempotent: boolean | undefined;
  /** The request is itself a later hop of a redirect. */
  readonly isHop: boolean;
  readonly #dispatch: Dispatch;
  readonly #options: Options;
  readonly #relay: Relay;

  constructor(dispatch: Dispatch, options: Options, relay: Relay, followsRedirect: (url: string) => boolean) {
    const { path, method, body } = options;
    const origin = originOf(options);
    const headers = new PlainHeaders(options.headers as Fields);
    const copy = body ? repeatable(body, headers) : body;
    const queryAt = path.indexOf('?');
    this.request = { url: origin + path, method, headers, body: copy ?? body };
    this.place = { origin, pathname: queryAt < 0 ? path : path.slice(0, queryAt) };
    this.hasStreamBody = !!body && !copy;
    this.isIdempotent = options.idempotent;
    this.isHop = followsRedirect(this.request.url);
    this.#dispatch = dispatch;
    this.#options = options;
    this.#relay = relay;
  }

  onStart(abort: (reason: unknown) => void): void {
    this.#relay.abortCall = abort;
  }

  copyHeaders({ record }: PlainHeaders): PlainHeaders {
    return new PlainHeaders(record);
  }

  send(request: Draft, attempt: Attempt): Promise<AttemptHandler> {
    return new Promise((resolve, reject) => {
      const handler = new AttemptHandler(this.#relay, resolve, reject);
      this.#relay.track(handler);
      attempt.onCancel((reason) => handler.abort(reason));
      this.#dispatch(this.#optionsFor(request, attempt), handler);
    });
  }

  mayHaveRedirected(): boolean {
    return this.isHop || this.#relay.wasRedirected;
  }

  /** The attempt's cancellation closes it. */
  discard(): void {}

  #optionsFor({ url, headers, body }: Draft, attempt: Attempt): Options {
    const given = this.#options;
    const isMoved = url !== this.request.url;
    if (!isMoved && body === given.body && headers.record === given.headers) return given;
    const own = new PlainHeaders(headers.record);
    // A hook's new body has a length of its own.
    if (attempt.number > 1 && (typeof body === 'string' || ArrayBuffer.isView(body))) own.delete('content-length');
    // fetch states a length of 0 for a request whose body comes from a factory.
    if (body && own.get('content-length') === '0') own.delete('content-length');
    const options = { ...given, headers: own.record, body } as Options;
    if (!isMoved) return options;
    const { origin, pathname, search } = new URL(url, 'http://localhost');
    return { ...options, path: pathname + search, ...(url[0] !== '/' && { origin }) };
  }
}
