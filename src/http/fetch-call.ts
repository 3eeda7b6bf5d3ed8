import type { Attempt } from '../engine/attempt.js';
import { ignore } from '../engine/events.js';
import type { Guard } from '../engine/guard.js';
import type { FailedAttempt } from '../engine/options.js';
import { type Body, bytesOf, isStream, snapshot } from './body.js';
import { type FetchInput, type FetchRetryOptions, type RequestDraft, type Send, urlOf } from './fetch-options.js';
import { HttpCall } from './http-call.js';
import type { HttpSettings } from './options.js';
import { canSeeRedirects, sendWatchingRedirect } from './redirect.js';

export type FetchSettings = HttpSettings & Pick<FetchRetryOptions, 'beforeRetry' | 'body'>;

/** One call of `createFetch`'s function: a request that can be sent again. */
export class FetchCall extends HttpCall {
  declare readonly settings: FetchSettings;
  readonly #send: Send;
  readonly #request: Request | undefined;
  readonly #init: RequestInit;
  readonly #draft: RequestDraft;

  constructor(
    settings: FetchSettings,
    guard: Guard,
    send: Send,
    input: FetchInput,
    url: URL | undefined,
    given: RequestInit,
  ) {
    const request = (input as Request | undefined)?.url ? (input as Request) : undefined;
    const init = request ? { ...fieldsOf(request), ...given } : given;
    const { method = 'GET', signal } = init;
    const headers = new Headers(init.headers);
    super(settings, guard, method, url, headers);
    if (signal) this.signals = [...this.signals, signal];
    // Firefox's Request has no `body` field.
    const isInRequest = request && !init.body && request.body !== null && !this.isRead;
    const body = isInRequest ? bytesOf(request) : snapshot(init.body, headers);
    this.isSingleUse = !settings.body && (isInRequest ? !body : isStream(body));
    // The call may be refused before any attempt awaits it.
    if (body instanceof Promise) body.catch(ignore);
    this.#send = send;
    this.#request = request;
    this.#init = init;
    this.#draft = { url: urlOf(input), method, headers, body: body as Body };
  }

  override invoke(attempt: Attempt): Promise<Response> {
    const { signal } = attempt.useController();
    const mustPrepare = this.settings.body || this.last || this.#draft.body instanceof Promise;
    const { target } = this;
    const send = (): Promise<Response> => this.#sendDraft(signal, target);
    return mustPrepare ? this.#prepare(attempt, signal).then(send) : send();
  }

  async #prepare(attempt: Attempt, signal: AbortSignal): Promise<void> {
    const { settings, last } = this;
    const request = this.#draft;
    try {
      request.body = await (settings.body ? settings.body() : request.body);
      if (last) {
        const { error, value } = last.describe() as FailedAttempt<Response>;
        await settings.beforeRetry?.({ request, attempt: attempt.ordinal, error, response: value, signal });
        if (this.isKeyed) request.headers.set(this.keyHeader, this.ownKey as string);
      }
      if (signal.aborted) throw signal.reason;
    } catch (error) {
      // Nothing was sent, and the server is not to blame.
      attempt.verdict ??= { kind: 'aborted', mayHaveApplied: false };
      throw error;
    }
  }

  #sendDraft(signal: AbortSignal, target: unknown): Promise<Response> {
    const { headers } = this.#draft;
    const url = this.aim(this.#draft.url, target);
    const input = this.#request?.url === url ? this.#request : url;
    // A stream stays in its Request, unless that is left behind.
    const body = this.#draft.body ?? (this.isSingleUse && input === url ? this.#request?.body : undefined);
    // A wrapper around fetch may change the headers that it is given.
    const init: RequestInit & { duplex?: 'half' } = { ...this.#init, headers: new Headers(headers), body, signal };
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
