import type { Dispatcher } from 'undici';
import { type Fields, ignore } from '../../extend/client.js';
import { type HeaderMap, PlainHeaders } from './headers.js';

type Controller = Dispatcher.DispatchController;
type Handler = Dispatcher.DispatchHandler;
type ParsedHeaders = Parameters<NonNullable<Handler['onResponseStart']>>[2];

/** What hooks see of a response. Its body goes to the caller alone. */
export interface ResponseHead {
  readonly status: number;
  readonly ok: boolean;
  readonly headers: HeaderMap;
}

/** The controller that the caller's handler holds, with that handler. */
export type CallerEnd = Controller & { readonly handler: Handler };

/** A body that waits for the verdict is read this far, so that a small one frees its connection. */
const MOST_HELD_BYTES = 65_536;

/** One attempt. It settles with the response's head, and holds what follows until it is chosen or dropped. */
export class AttemptHandler implements Handler, ResponseHead {
  status = 0;
  upstream: Controller | undefined;
  parsed: ParsedHeaders | undefined;
  #statusMessage: string | undefined;
  #chunks: Buffer[] | undefined;
  #heldBytes = 0;
  #trailers: ParsedHeaders | undefined;
  #failure: Error | undefined;
  /** What arrives now goes straight to the caller. */
  isChosen = false;
  /** An interceptor beneath us has followed a redirect. */
  wasRedirected = false;
  readonly #relay: CallerEnd;
  readonly #resolve: (attempt: AttemptHandler) => void;
  readonly #reject: (error: unknown) => void;

  constructor(relay: CallerEnd, resolve: (attempt: AttemptHandler) => void, reject: (error: unknown) => void) {
    this.#relay = relay;
    this.#resolve = resolve;
    this.#reject = reject;
  }

  /** A handler that is over, with a response that came from no server. */
  static holding(
    relay: CallerEnd,
    { status, statusText, type, headers: given }: Response,
    body: Buffer,
  ): AttemptHandler {
    const headers = new Headers(given);
    // fetch has decoded the body of a response that it made.
    if (type !== 'default') for (const name of ['content-encoding', 'content-length']) headers.delete(name);
    const held = new AttemptHandler(relay, ignore, ignore);
    const rawHeaders = [...headers].flat().map((text) => Buffer.from(text, 'latin1'));
    const upstream = { rawHeaders, pause: ignore } as unknown as Controller;
    held.onResponseStart(upstream, status, Object.fromEntries(headers), statusText);
    held.onResponseData(upstream, body);
    held.onResponseEnd(upstream);
    return held;
  }

  get isOpen(): boolean {
    return !this.#trailers && !this.#failure;
  }

  get ok(): boolean {
    return this.status < 300;
  }

  get headers(): HeaderMap {
    return new PlainHeaders(this.parsed);
  }

  abort(given?: unknown): void {
    if (!this.isOpen) return;
    const reason = (given ?? new DOMException('The attempt was dropped', 'AbortError')) as Error;
    this.#fail(reason);
    this.upstream?.abort(reason);
  }

  /** Passes the response on to the caller's handler, from its start. */
  forward(): void {
    const relay = this.#relay;
    const { handler } = relay;
    handler.onResponseStart?.(relay, this.status, this.parsed as ParsedHeaders, this.#statusMessage);
    for (const chunk of this.#chunks ?? []) if (!relay.aborted) handler.onResponseData?.(relay, chunk);
    this.#chunks = undefined;
    if (relay.aborted) return;
    if (this.#trailers) handler.onResponseEnd?.(relay, this.#trailers);
    else if (this.#failure) handler.onResponseError?.(relay, this.#failure);
    else {
      this.isChosen = true;
      if (!relay.paused) this.upstream?.resume();
    }
  }

  resumeIfChosen(): void {
    if (this.isChosen) this.upstream?.resume();
  }

  onRequestStart(upstream: Controller, context?: Fields): void {
    // An interceptor beneath us has sent a second request.
    if (this.upstream || context?.history?.length) this.wasRedirected = true;
    this.upstream = upstream;
    if (this.#failure) upstream.abort(this.#failure);
  }

  onResponseStart(upstream: Controller, status: number, parsed: ParsedHeaders, statusMessage?: string): void {
    const relay = this.#relay;
    if (status < 200) return void relay.handler.onResponseStart?.(relay, status, parsed, statusMessage);
    this.upstream = upstream;
    this.status = status;
    this.parsed = parsed;
    this.#statusMessage = statusMessage;
    this.#resolve(this);
  }

  onResponseData(upstream: Controller, chunk: Buffer): void {
    if (this.isChosen) return void this.#relay.handler.onResponseData?.(this.#relay, chunk);
    this.#chunks ??= [];
    this.#chunks.push(chunk);
    this.#heldBytes += chunk.length;
    if (this.#heldBytes > MOST_HELD_BYTES) upstream.pause();
  }

  onResponseEnd(_: Controller, trailers: ParsedHeaders = {}): void {
    if (this.#failure) return;
    this.#trailers = trailers;
    if (this.isChosen) this.#relay.handler.onResponseEnd?.(this.#relay, trailers);
  }

  onResponseError(_: Controller, error: Error): void {
    // Once a request has started, a failure to connect can only be that of a later hop.
    if (this.upstream) this.wasRedirected = true;
    if (!this.#failure) this.#fail(error);
  }

  #fail(error: Error): void {
    this.#failure = error;
    this.#reject(error);
    if (this.isChosen) this.#relay.handler.onResponseError?.(this.#relay, error);
  }
}
