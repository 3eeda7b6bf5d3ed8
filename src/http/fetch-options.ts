import type { PolicyOptions, RunOptions } from '../engine/policy-options.js';
import type { Body } from './body.js';
import type { HttpOptions } from './options.js';

/** The parts of a request that `beforeRetry` may change. Changes last for the rest of the call. */
export interface RequestDraft {
  url: string;
  readonly method: string;
  /** The idempotency key is put back if you change it. */
  readonly headers: Headers;
  body: Body;
}

/** What `beforeRetry` is given. */
export interface RetryRequest {
  readonly request: RequestDraft;
  /** The attempt about to be sent, from 2. */
  readonly attempt: number;
  /** What the previous attempt threw. */
  readonly error: unknown;
  /** The previous attempt's response. Its body has been released. */
  readonly response: Response | undefined;
  readonly signal: AbortSignal;
}

/** Options of `createFetch` that one request may override. */
export interface FetchHooks extends HttpOptions {
  /** Changes the request before each retry, to refresh a token or to sign again. If it throws, so does the call. */
  beforeRetry?: (retry: RetryRequest) => unknown;
}

/** Options of `createFetch`. */
export interface FetchOptions extends PolicyOptions<Response, Response, string | URL>, FetchHooks {
  /** Sends each attempt. Default: the global `fetch`, looked up at each use. */
  // biome-ignore lint/suspicious/noExplicitAny: each implementation has Request and Response types of its own
  fetch?: (input: any, init: any) => Promise<any>;
}

/** Options of one request, given as `init.retry`. */
export interface FetchRetryOptions extends RunOptions<Response>, FetchHooks {
  /** Makes the body afresh for each attempt, so that a stream can be retried. Default: `init.body`. */
  body?: () => Body | PromiseLike<Body>;
}

/** `RequestInit`, with overrides for this request. */
export interface RetryRequestInit extends RequestInit {
  retry?: FetchRetryOptions;
}

export type FetchInput = string | URL | Request;
export type Send = (input: FetchInput, init: RequestInit) => Promise<Response>;

export const urlOf = (input: FetchInput): string => (input as Request | undefined)?.url ?? `${input}`;
