/** Whatever fetch takes as a body. */
export type Body = RequestInit['body'];

/** A request's headers. Names are matched in any letter case. */
export interface RequestHeaders {
  get(name: string): unknown;
  set(name: string, value: string): unknown;
}

/** The parts of a request that `beforeRetry` may change. Changes last for the rest of the call. */
export interface RequestDraft<Head = Headers, Content = Body> {
  url: string;
  readonly method: string;
  /** The idempotency key is put back if you change it. */
  readonly headers: Head;
  body: Content;
}

/** What `beforeRetry` is given. */
export interface RetryRequest<Draft = RequestDraft, Answer = Response> {
  readonly request: Draft;
  /** The attempt about to be sent, from 2. */
  readonly attempt: number;
  /** What the previous attempt threw. */
  readonly error: unknown;
  /** The previous attempt's response. Its body has been released. */
  readonly response: Answer | undefined;
  readonly signal: AbortSignal;
}

/** The hook that an HTTP client and each of its requests take. */
export interface DraftHook<Draft = RequestDraft, Answer = Response> {
  /** Changes the request before each retry, to refresh a token or to sign again. If it throws, so does the call. */
  beforeRetry?: (retry: RetryRequest<Draft, Answer>) => unknown;
}

/** What only one request takes. */
export interface BodyOption<Content = Body> {
  /** Makes the body afresh for each attempt, so that a stream can be retried. Default: the request's own. */
  body?: () => Content | PromiseLike<Content>;
}

/** A partition's name, or a function that finds it in the request. `null` and `undefined` mean none. */
export type RequestPartition<Draft = RequestDraft> = string | ((request: Readonly<Draft>) => string | null | undefined);
