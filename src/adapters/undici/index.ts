import type { Dispatcher } from 'undici';
import {
  type BodyOption,
  createHttpClient,
  type DraftHook,
  endsRetries,
  explain,
  explanationHeader,
  type HttpOptions,
  type OriginControls,
  type PolicyOptions,
  type RequestDraft,
  type RequestPartition,
  type RunOptions,
  traitsOf,
} from '../../extend/client.js';
import { type Dispatch, UndiciExchange } from './exchange.js';
import { AttemptHandler, type ResponseHead } from './handler.js';
import type { HeaderMap } from './headers.js';
import { Hops } from './hops.js';
import { Relay } from './relay.js';

export type { Dispatch, HeaderMap, ResponseHead };

/** Whatever undici takes as a body. */
export type UndiciBody = Dispatcher.DispatchOptions['body'];
/** `beforeRetry`, with undici's headers and body. */
export type UndiciHook = DraftHook<RequestDraft<HeaderMap, UndiciBody>, ResponseHead>;

/** Options of `retryInterceptor`. `fallback` and `reconcile` answer with a `Response`. */
export interface UndiciRetryOptions
  extends PolicyOptions<ResponseHead, Response, string | URL, RequestPartition<RequestDraft<HeaderMap, UndiciBody>>>,
    HttpOptions,
    UndiciHook {}

/** Options of one request, given as its `retry`. */
export interface UndiciRequestOptions
  extends RunOptions<ResponseHead, Response, RequestPartition<RequestDraft<HeaderMap, UndiciBody>>>,
    HttpOptions,
    UndiciHook,
    BodyOption<UndiciBody> {}

declare module 'undici' {
  namespace Dispatcher {
    interface DispatchOptions {
      /** Overrides secondwind's options for this request. */
      retry?: UndiciRequestOptions;
    }
  }
}

/** An interceptor for `dispatcher.compose`, with the state of each origin. */
export interface RetryInterceptor extends OriginControls {
  (dispatch: Dispatch): Dispatch;
}

/** The layers above build their own response, so only its headers can tell them how the call ended. */
function headersFor(response: AttemptHandler): Record<string, string> | undefined {
  const explanation = explain(response);
  if (!explanation) return;
  return { ...explanationHeader(response), ...(endsRetries(explanation) && { 'x-should-retry': 'false' }) };
}

/** Makes an interceptor with a budget and a breaker for each origin. It repeats a request only if that is safe. */
export function retryInterceptor(options?: UndiciRetryOptions): RetryInterceptor {
  const client = createHttpClient(options);
  const hops = new Hops();
  const followsRedirect = (url: string): boolean => hops.follows(url);

  function onResult(exchange: UndiciExchange, relay: Relay, result: unknown): void {
    if (!(result instanceof AttemptHandler)) {
      relay.deliverOwn(result as Response).catch((error) => relay.fail(error));
      return;
    }
    const { url, method } = exchange.request;
    const isRedirect = result.status >= 300 && result.status < 400;
    if (isRedirect && (!traitsOf(method).isRead || exchange.mayHaveRedirected()))
      hops.expect(result.parsed?.location, url);
    relay.deliver(result, headersFor(result));
  }

  const intercept =
    (dispatch: Dispatch): Dispatch =>
    (request, handler) => {
      // undici 8 refuses a handler in the older style, and must get the chance to say so.
      if (request.upgrade || request.method === 'CONNECT' || !handler.onRequestStart) return dispatch(request, handler);
      const relay = new Relay(handler);
      try {
        handler.onRequestStart(relay, undefined);
        if (relay.aborted) return true;
        const exchange = new UndiciExchange(dispatch, request, relay, followsRedirect);
        client.send(exchange, request.retry).then(
          (result) => onResult(exchange, relay, result),
          (error) => relay.fail(error),
        );
      } catch (error) {
        relay.fail(error);
      }
      return true;
    };

  return Object.assign(intercept, client.controls);
}
