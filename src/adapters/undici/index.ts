import type { Dispatcher } from 'undici';
import { endsRetries } from '../../engine/ending.js';
import { runWithFallback } from '../../engine/fallback.js';
import type { PolicyOptions, RunOptions } from '../../engine/policy-options.js';
import { httpClient } from '../../http/client.js';
import type { BodyOption, DraftHook, RequestDraft } from '../../http/draft.js';
import type { HttpOptions } from '../../http/options.js';
import type { OriginControls } from '../../http/origins.js';
import { Exchange, type ResponseHead } from './exchange.js';
import type { HeaderMap } from './headers.js';
import { Hops } from './hops.js';
import { Relay } from './relay.js';
import { type Dispatch, UndiciCall } from './undici-call.js';

export type { HeaderMap, ResponseHead };

type Content = Dispatcher.DispatchOptions['body'];
type Hook = DraftHook<RequestDraft<HeaderMap, Content>, ResponseHead>;

/** Options of `retryInterceptor`. `fallback` and `reconcile` answer with a `Response`. */
export interface UndiciRetryOptions extends PolicyOptions<ResponseHead, Response, string | URL>, HttpOptions, Hook {}

/** Options of one request, given as its `retry`. */
export interface UndiciRequestOptions
  extends RunOptions<ResponseHead, Response>,
    HttpOptions,
    Hook,
    BodyOption<Content> {}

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

/** Makes an interceptor with a budget and a breaker for each origin. It repeats a request only if that is safe. */
export function retryInterceptor(options?: UndiciRetryOptions): RetryInterceptor {
  const [route, settingsFor, controls] = httpClient(options);
  const hops = new Hops();

  function onResult(call: UndiciCall, result: unknown): void {
    const { relay, explanation } = call;
    if (!(result instanceof Exchange))
      return void relay.deliverOwn(result as Response).catch((error) => relay.fail(error));
    const { status } = result;
    if (status >= 300 && status < 400 && (!call.isRead || call.redirected))
      hops.expect(result.parsed?.location, call.givenUrl);
    relay.deliver(result, !!explanation && endsRetries(explanation, false));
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
        const [guard, url] = route(request.origin ?? '');
        const settings = settingsFor(guard, request.retry);
        const call = new UndiciCall(
          settings,
          guard,
          request.origin ? (url?.origin ?? '') : '',
          dispatch,
          request,
          relay,
        );
        call.redirected = hops.follows(call.givenUrl);
        relay.call = call;
        runWithFallback(call).then(
          (result) => onResult(call, result),
          (error) => relay.fail(error),
        );
      } catch (error) {
        relay.fail(error);
      }
      return true;
    };

  return Object.assign(intercept, controls);
}
