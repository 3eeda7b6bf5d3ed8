import axios, {
  type AxiosAdapter,
  type AxiosHeaders,
  type AxiosInstance,
  type AxiosResponse,
  type InternalAxiosRequestConfig as Config,
} from 'axios';
import {
  type BodyOption,
  check,
  createHttpClient,
  type DraftHook,
  type Fields,
  type HttpOptions,
  type OriginControls,
  type PolicyOptions,
  type RequestDraft,
  type RequestPartition,
  type RunOptions,
  shareExplanation,
} from '../../extend/client.js';
import { AcceptedFailure, AxiosExchange } from './exchange.js';

/** `beforeRetry`, with axios's headers and response. */
export type AxiosHook = DraftHook<RequestDraft<AxiosHeaders, unknown>, AxiosResponse>;

/** What `fallback` gives. The status is 200 unless you say. */
export type AxiosSubstitute = Partial<AxiosResponse>;

/** Options of `attachRetry`. */
export interface AxiosRetryOptions
  extends PolicyOptions<
      AxiosResponse,
      AxiosSubstitute,
      string | URL,
      RequestPartition<RequestDraft<AxiosHeaders, unknown>>
    >,
    HttpOptions,
    AxiosHook {}

/** Options of one request, given as its `retry`. */
export interface AxiosRequestOptions
  extends RunOptions<AxiosResponse, AxiosSubstitute, RequestPartition<RequestDraft<AxiosHeaders, unknown>>>,
    HttpOptions,
    AxiosHook,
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
  const client = createHttpClient(options);
  const beneath = (instance.defaults.adapter as Fields | undefined)?.[BENEATH] ?? instance.defaults.adapter;

  const senderFor = (config: Config): AxiosAdapter =>
    typeof beneath === 'function'
      ? beneath
      : (axios.getAdapter as (...args: unknown[]) => AxiosAdapter)(beneath, config);

  function adapter(config: Config): Promise<AxiosResponse> {
    const exchange = new AxiosExchange(senderFor(config), config, urlOf(config));
    // Interceptors send `config` again, so a response must have the request's and not an attempt's.
    return client.send(exchange, config.retry).then(
      (result) => {
        exchange.close();
        const response = exchange.hasReceived(result)
          ? result
          : Object.assign({ status: 200, statusText: '', headers: {} }, result);
        return Object.assign(response, { config });
      },
      (error) => {
        exchange.close();
        if (!axios.isAxiosError(error)) throw error;
        const { response } = error;
        error.config = config;
        if (!response) throw error;
        response.config = config;
        shareExplanation(error, response);
        if (error instanceof AcceptedFailure) return response;
        throw error;
      },
    );
  }

  instance.defaults.adapter = Object.assign(adapter, { [BENEATH]: beneath });
  return client.controls;
}
