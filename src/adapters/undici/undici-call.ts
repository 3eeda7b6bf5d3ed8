import type { Dispatcher } from 'undici';
import type { Fields } from '../../classify/verdict.js';
import type { Attempt } from '../../engine/attempt.js';
import type { Guard } from '../../engine/guard.js';
import type { RequestDraft } from '../../http/draft.js';
import { HttpCall } from '../../http/http-call.js';
import type { HttpSettings } from '../../http/options.js';
import { repeatable } from './body.js';
import { type Caller, Exchange } from './exchange.js';
import { PlainHeaders } from './headers.js';
import type { Relay } from './relay.js';

export type Dispatch = Dispatcher['dispatch'];
type Options = Dispatcher.DispatchOptions;

/** One request through the interceptor. */
export class UndiciCall extends HttpCall<RequestDraft<PlainHeaders, unknown>> implements Caller {
  declare readonly relay: Relay;
  declare readonly givenUrl: string;
  readonly #dispatch: Dispatch;
  readonly #options: Options;

  constructor(
    settings: HttpSettings,
    guard: Guard,
    origin: string,
    dispatch: Dispatch,
    options: Options,
    relay: Relay,
  ) {
    const { path, method, body, idempotent } = options;
    const headers = new PlainHeaders(options.headers as Fields);
    const queryAt = path.indexOf('?');
    const place = { origin, pathname: queryAt < 0 ? path : path.slice(0, queryAt) };
    const url = origin + path;
    super(settings, guard, { url, method, headers, body }, place);
    this.relay = relay;
    this.givenUrl = url;
    this.#dispatch = dispatch;
    this.#options = options;
    if (idempotent !== undefined && settings.idempotent === undefined) this.isIdempotent = idempotent;
    if (!body) return;
    const copy = repeatable(body, headers);
    this.setBody(copy ?? body, !copy);
  }

  override transmit(attempt: Attempt, url: string): Promise<Exchange> {
    return new Promise((resolve, reject) => {
      const exchange = new Exchange(this, resolve, reject);
      this.relay.track(exchange);
      if (attempt.controller || this.signals.length) {
        const { signal } = attempt.useController();
        signal.addEventListener('abort', () => exchange.abort(signal.reason));
      } else {
        // The engine needs only its `abort`, and a real controller costs more than the rest of the call.
        attempt.controller = exchange as unknown as AbortController;
      }
      this.#dispatch(this.#optionsFor(url), exchange);
    });
  }

  #optionsFor(url: string): Options {
    const given = this.#options;
    const { body } = this.draft;
    let { headers } = this.draft;
    if (this.settings.propagate) {
      headers = new PlainHeaders(headers.record);
      this.stamp(headers, url);
    }
    if (url === this.givenUrl && body === given.body && headers.record === given.headers) return given;
    const options = { ...given, headers: headers.record, body } as Options;
    // A hook's new body has a length of its own.
    if (this.last && this.settings.beforeRetry && (typeof body === 'string' || ArrayBuffer.isView(body))) {
      headers.delete('content-length');
      options.headers = headers.record;
    }
    if (url === this.givenUrl) return options;
    const { origin, pathname, search } = new URL(url, 'http://localhost');
    return { ...options, path: pathname + search, ...(url[0] !== '/' && { origin }) };
  }
}
