import { isResponse } from '../classify/status.js';
import type { Attempt } from '../engine/transport.js';
import { bytesOf, isStream, snapshot } from './body.js';
import type { Body, RequestDraft } from './draft.js';
import type { HttpExchange } from './exchange.js';
import { type FetchInput, type Send, urlOf } from './fetch-options.js';
import { traitsOf } from './methods.js';
import { canSeeRedirects, sendWatchingRedirect } from './redirect.js';

/** One call of `createFetch`'s function: a request that can be sent again. */
export class FetchExchange implements HttpExchange<Headers, Response> {
  readonly request: RequestDraft<Headers, unknown>;
  readonly signal: AbortSignal | null | undefined;
  readonly hasStreamBody: boolean;
  readonly #send: Send;
  readonly #given: Request | undefined;
  readonly #init: RequestInit;
  /** `watched` means that we take a redirect's first hop ourselves, and `hidden` that we would not know of one. */
  readonly #redirects: 'harmless' | 'watched' | 'hidden';
  #wasRedirected = false;

  constructor(send: Send, input: FetchInput, givenInit: RequestInit) {
    const given = (input as Request | undefined)?.url ? (input as Request) : undefined;
    const init = given ? { ...fieldsOf(given), ...givenInit } : givenInit;
    const { method = 'GET', redirect = 'follow' } = init;
    const { isRead } = traitsOf(method);
    const headers = new Headers(init.headers);
    // Firefox's Request has no `body` field.
    const isInRequest = given && !init.body && given.body !== null && !isRead;
    const body = isInRequest ? bytesOf(given) : snapshot(init.body, headers);
    this.request = { url: urlOf(input), method, headers, body };
    this.signal = init.signal;
    this.hasStreamBody = isInRequest ? !body : isStream(body);
    this.#send = send;
    this.#given = given;
    this.#init = init;
    // A read has no effect for a redirect to hide.
    if (isRead || redirect !== 'follow') this.#redirects = 'harmless';
    else this.#redirects = !init.integrity && canSeeRedirects() ? 'watched' : 'hidden';
  }

  copyHeaders(headers: Headers): Headers {
    return new Headers(headers);
  }

  send(request: RequestDraft<Headers, unknown>, { signal }: Attempt): Promise<Response> {
    const input = this.#given?.url === request.url ? this.#given : request.url;
    // A stream stays in its Request, unless that is left behind.
    const body = (request.body ??
      (this.hasStreamBody && input !== this.#given ? this.#given?.body : undefined)) as Body;
    // A wrapper around fetch may change the headers that it is given.
    const headers = new Headers(request.headers);
    const init: RequestInit & { duplex?: 'half' } = Object.assign({}, this.#init, { headers, body, signal });
    if (isStream(body)) init.duplex = 'half';
    // A hook's new form has a boundary of its own.
    if (body instanceof FormData) headers.delete('content-type');
    if (this.#redirects !== 'watched') return this.#send(input, init);
    return sendWatchingRedirect(this.#send, input, init, () => {
      this.#wasRedirected = true;
    });
  }

  /** A response says by itself whether it was redirected. */
  mayHaveRedirected(failure: unknown): boolean {
    return this.#wasRedirected || (this.#redirects === 'hidden' && !isResponse(failure));
  }
}

/** Any init resets a Request's referrer, and a changed URL leaves the Request behind, so its fields move to the init. */
function fieldsOf({
  method,
  headers,
  signal,
  credentials,
  redirect,
  referrer,
  referrerPolicy,
  integrity,
}: Request): RequestInit {
  return { method, headers, signal, credentials, redirect, referrer, referrerPolicy, integrity };
}
