// Each HTTP client behind one shape: `(url, init)` gives `{ status, text }`, or rejects, and `why(outcome)` explains either.
import { text as readText } from 'node:stream/consumers';
import axios from 'axios';
import { createFetch, explain } from 'secondwind';
import { attachRetry } from 'secondwind/axios';
import { retryInterceptor } from 'secondwind/undici';
import { Agent, getGlobalDispatcher, request, setGlobalDispatcher } from 'undici';
import { onTestFinished } from 'vitest';
import { createRequest } from '../../examples/node-http/client.js';

const explanations = new WeakMap();
export const why = (outcome) => explanations.get(outcome) ?? explain(outcome);

function answer(status, text, explanation) {
  const outcome = { status, text };
  explanations.set(outcome, explanation);
  return outcome;
}

/** The interceptor hands over no object that `explain` could know, so its events tell. */
function throughUndici(send) {
  return (options) => {
    let ending;
    const onEvent = (event) => {
      if (event.type === 'give-up') ending = event;
      options.onEvent?.(event);
    };
    const interceptor = retryInterceptor({ ...options, onEvent });
    const agent = new Agent();
    onTestFinished(() => agent.destroy());
    const client = async (url, init = {}) => {
      ending = undefined;
      return answer(...(await send(agent.compose(interceptor), url, init)), ending);
    };
    return Object.assign(client, { policy: interceptor.policy });
  };
}

function throughAxios(adapter) {
  return (options) => {
    const instance = axios.create({ adapter, proxy: false, responseType: 'text', validateStatus: () => true });
    const { policy } = attachRetry(instance, options);
    const client = async (url, { body, ...init } = {}) => {
      const response = await instance({ url, data: body, ...init });
      return answer(response.status, response.data, explain(response));
    };
    return Object.assign(client, { policy });
  };
}

export const HTTP_CLIENTS = {
  createFetch(options) {
    const fetch = createFetch(options);
    const client = async (url, init) => {
      const response = await fetch(url, init);
      return answer(response.status, await response.text(), explain(response));
    };
    return Object.assign(client, { policy: fetch.policy });
  },
  "undici, under Node's fetch": throughUndici(async (dispatcher, url, { retry, ...init }) => {
    const before = getGlobalDispatcher();
    onTestFinished(() => setGlobalDispatcher(before));
    setGlobalDispatcher(dispatcher.compose((dispatch) => (own, handler) => dispatch({ ...own, retry }, handler)));
    const response = await fetch(url, { duplex: 'half', ...init }).catch((error) =>
      Promise.reject(error.cause ?? error),
    );
    return [response.status, await response.text()];
  }),
  'undici, by request': throughUndici(async (dispatcher, url, init) => {
    const { statusCode, body } = await request(url, { dispatcher, ...init });
    return [statusCode, await body.text()];
  }),
  axios: throughAxios('http'),
  "the example, on node:http's request"(options) {
    const send = createRequest(options);
    const client = async (url, init) => {
      // A fallback gives a `Response`.
      const response = await send(url, init);
      return answer(response.status, await readText(response.body ?? response), explain(response));
    };
    return Object.assign(client, { policy: send.policy });
  },
};
