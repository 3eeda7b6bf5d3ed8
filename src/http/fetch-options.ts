import type { PolicyOptions, RunOptions } from '../engine/policy-options.js';
import type { BodyOption, DraftHook, RequestPartition } from './draft.js';
import type { HttpOptions } from './options.js';

/** Options of `createFetch`. */
export interface FetchOptions
  extends PolicyOptions<Response, Response, string | URL, RequestPartition>,
    HttpOptions,
    DraftHook {
  /** Sends each attempt. Default: the global `fetch`, looked up at each use. */
  // biome-ignore lint/suspicious/noExplicitAny: each implementation has Request and Response types of its own
  fetch?: (input: any, init: any) => Promise<any>;
}

/** Options of one request, given as `init.retry`. */
export interface FetchRetryOptions
  extends RunOptions<Response, Response, RequestPartition>,
    HttpOptions,
    DraftHook,
    BodyOption {}

/** `RequestInit`, with overrides for this request. */
export interface RetryRequestInit extends RequestInit {
  retry?: FetchRetryOptions;
}

export type FetchInput = string | URL | Request;
export type Send = (input: FetchInput, init: RequestInit) => Promise<Response>;

export const urlOf = (input: FetchInput): string => (input as Request | undefined)?.url ?? `${input}`;
