import type { Attempt } from '../engine/attempt.js';
import type { Guard } from '../engine/guard.js';
import { bytesOf, isStream, snapshot } from './body.js';
import type { RequestDraft } from './draft.js';
import { type FetchInput, type Send, urlOf } from './fetch-options.js';
import { HttpCall } from './http-call.js';
import type { HttpSettings, Place } from './options.js';
import { canSeeRedirects, sendWatchingRedirect } from './redirect.js';

/** One call of `createFetch`'s function: a request that can be sent again. */
export class FetchCall extends HttpCall<RequestDraft> {
  readonly #send: Send;
  readonly #request: Request | undefined;
  readonly #init: RequestInit;

  constructor(
    settings: HttpSettings,
    guard: Guard,
    send: Send,
    input: FetchInput,
    place: Place | undefined,
    given: RequestInit,
  ) {
    const request = (input as Request | undefined)?.url ? (input as Request) : undefined;
    const init = request ? { ...fieldsOf(request), ...given } : given;
    const { method = 'GET', signal } = init;
    const headers = new Headers(init.headers);
    super(settings, guard, { url: urlOf(input), method, headers, body: null }, place);
    if (signal) this.signals = [...this.signals, signal];
    // Firefox's Request has no `body` field.
    const isInRequest = request && !init.body && request.body !== null && !this.isRead;
    const body = isInRequest ? bytesOf(request) : snapshot(init.body, headers);
    this.setBody(body, isInRequest ? !body : isStream(body));
    this.#send = send;
    this.#request = request;
    this.#init = init;
  }

  override transmit(attempt: Attempt, url: string): Promise<Response> {
    const { signal } = attempt.useController();
    const { headers } = this.draft;
    const input = this.#request?.url === url ? this.#request : url;
    // A stream stays in its Request, unless that is left behind.
    const body = this.draft.body ?? (this.isSingleUse && input === url ? this.#request?.body : undefined);
    // A wrapper around fetch may change the headers that it is given.
    const init: RequestInit & { duplex?: 'half' } = Object.assign({}, this.#init, {
      headers: new Headers(headers),
      body,
      signal,
    });
    this.stamp(init.headers as Headers, url);
    if (isStream(body)) init.duplex = 'half';
    // A hook's new form has a boundary of its own.
    if (body instanceof FormData) (init.headers as Headers).delete('content-type');
    // A read has no effect for a redirect to hide.
    const isPlain = this.isRead || (init.redirect ?? 'follow') !== 'follow';
    const mustWatch = !isPlain && !init.integrity && canSeeRedirects();
    if (isPlain || mustWatch) this.redirected ??= false;
    if (!mustWatch) return this.#send(input, init);
    return sendWatchingRedirect(this.#send, input, init, () => {
      this.redirected = true;
    });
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
