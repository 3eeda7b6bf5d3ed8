import axios, {
  type AxiosAdapter,
  type AxiosHeaders,
  type AxiosInstance,
  type AxiosResponse,
  type InternalAxiosRequestConfig as Config,
} from 'axios';
import type { Fields } from '../../classify/verdict.js';
import { check } from '../../control/check.js';
import { registry } from '../../engine/explain.js';
import { runWithFallback } from '../../engine/fallback.js';
import type { PolicyOptions, RunOptions } from '../../engine/policy-options.js';
import { httpClient } from '../../http/client.js';
import type { BodyOption, DraftHook, RequestDraft } from '../../http/draft.js';
import type { HttpOptions } from '../../http/options.js';
import type { OriginControls } from '../../http/origins.js';
import { AcceptedFailure, AxiosCall, type Sender } from './axios-call.js';

type Hook = DraftHook<RequestDraft<AxiosHeaders, unknown>, AxiosResponse>;

/** What `fallback` gives. The status is 200 unless you say. */
export type AxiosSubstitute = Partial<AxiosResponse>;

/** Options of `attachRetry`. */
export interface AxiosRetryOptions
  extends PolicyOptions<AxiosResponse, AxiosSubstitute, string | URL>,
    HttpOptions,
    Hook {}

/** Options of one request, given as its `retry`. */
export interface AxiosRequestOptions
  extends RunOptions<AxiosResponse, AxiosSubstitute>,
    HttpOptions,
    Hook,
    BodyOption<unknown> {}

declare module 'axios' {
  interface AxiosRequestConfig {
    /** Overrides secondwind's options for this request. */
    retry?: AxiosRequestOptions;
  }
}

/** On our adapter, the one beneath it. An instance inherits its parent's, and attaching again replaces ours. */
const BENEATH = Symbol.for('secondwind.adapter');

/** As axios joins them. Its own `getUri` costs more than the rest of the call. */
function urlOf({ baseURL, url = '', allowAbsoluteUrls }: Config): string {
  const isAbsolute = allowAbsoluteUrls !== false && /^([a-z][a-z\d+.-]*:)?\/\//i.test(url);
  if (!baseURL || isAbsolute) return `${url}`;
  return url ? `${baseURL.replace(/\/?\/$/, '')}/${url.replace(/^\/+/, '')}` : baseURL;
}

/** Gives an instance a budget and a breaker for each origin, beneath its interceptors. It repeats a request only if that is safe. */
export function attachRetry(instance: AxiosInstance, options?: AxiosRetryOptions): OriginControls {
  check('the first argument', instance, (value) => !(value as Fields | undefined)?.defaults && 'an axios instance');
  const [route, settingsFor, controls] = httpClient(options);
  const beneath = (instance.defaults.adapter as Fields | undefined)?.[BENEATH] ?? instance.defaults.adapter;

  function senderFor(config: Config): Sender {
    const adapter =
      typeof beneath === 'function'
        ? beneath
        : (axios.getAdapter as (...args: unknown[]) => AxiosAdapter)(beneath, config);
    return { adapter, hasIdleTimeout: (adapter as Fields).adapterName === 'http' };
  }

  function adapter(config: Config): Promise<AxiosResponse> {
    const url = urlOf(config);
    const [guard, place] = route(url);
    const call = new AxiosCall(settingsFor(guard, config.retry), guard, senderFor(config), config, url, place);
    const onCancel = (reason: unknown): unknown => call.onAbort({ reason });
    const cancelToken = config.cancelToken as Fields | undefined;
    cancelToken?.subscribe(onCancel);

    /** Interceptors send `config` again, so it must be the request's and not an attempt's. */
    function handOver(response: Fields | undefined): void {
      cancelToken?.unsubscribe(onCancel);
      call.dropStreams(response);
      if (response) response.config = config;
    }

    return runWithFallback(call).then(
      (result) => {
        const isSent = !call.explanation && (result as Fields | undefined)?.config;
        const response = isSent ? result : { status: 200, statusText: '', headers: {}, ...(result as object) };
        handOver(response as Fields);
        return response as AxiosResponse;
      },
      (error) => {
        if (!axios.isAxiosError(error)) {
          handOver(undefined);
          throw error;
        }
        const { response } = error;
        handOver(response);
        error.config = config;
        if (!(error instanceof AcceptedFailure) || !response) throw error;
        const { endings } = registry();
        if (endings.has(error)) endings.set(response, endings.get(error) as never);
        return response;
      },
    );
  }

  instance.defaults.adapter = Object.assign(adapter, { [BENEATH]: beneath });
  return controls;
}
