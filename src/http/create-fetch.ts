import type { Fields } from '../classify/verdict.js';
import { aFunction, fail } from '../control/check.js';
import { CALL_RULES } from '../engine/options.js';
import { createHttpClient } from './client.js';
import { FetchExchange } from './fetch-exchange.js';
import type { FetchInput, FetchOptions, RetryRequestInit, Send } from './fetch-options.js';
import type { OriginControls } from './origins.js';

/** A `fetch` that retries. */
export interface RetryFetch extends OriginControls {
  (input: string | URL | Request, init?: RetryRequestInit): Promise<Response>;
}

/** Marks the signal of an attempt that went to a global `fetch` which may lead back to us. */
const ATTEMPT = /* @__PURE__ */ Symbol.for('secondwind.attempt');

/** Makes a drop-in `fetch` with a budget and a breaker for each origin. It repeats a request only if that is safe. */
export function createFetch(options?: FetchOptions): RetryFetch {
  const client = createHttpClient(options, { fetch: aFunction });
  const given = options?.fetch;
  const original = given ?? globalThis.fetch;
  let isSending = false;

  /** The global is read at each use, so that a mock installed later works. It may be us, or a wrapper around us. */
  const send: Send = (input, init) => {
    const current = given ?? globalThis.fetch;
    isSending = current !== original;
    if (isSending) (init.signal as Fields)[ATTEMPT] = true;
    try {
      return current(input, init);
    } finally {
      isSending = false;
    }
  };

  function retryFetch(input: FetchInput, givenInit?: RetryRequestInit): Promise<Response> {
    // One of our attempts has come back: a wrapper either calls us at once or passes the signal on.
    if (isSending || (givenInit?.signal as Fields | undefined)?.[ATTEMPT]) return original(input, givenInit);
    try {
      const init: Fields = {};
      // Inherited fields too, since proxies pass a `Request` as the init.
      for (const name in givenInit) {
        if (name in CALL_RULES && name !== 'signal') fail(`${name} belongs in init.retry`);
        if (name !== 'retry' && (givenInit as Fields)[name] !== undefined) init[name] = (givenInit as Fields)[name];
      }
      return client.send(new FetchExchange(send, input, init), givenInit?.retry);
    } catch (error) {
      // fetch never throws synchronously.
      return Promise.reject(error);
    }
  }

  return Object.assign(retryFetch, client.controls);
}
