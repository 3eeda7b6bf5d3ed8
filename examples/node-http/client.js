// A complete adapter for node:http. It says how one attempt is sent. secondwind decides whether and when to send another,
// and brings the budget, the breaker, timeouts, hedging, targets, idempotency keys and the hooks.
import http from 'node:http';
import https from 'node:https';
import { pipeline } from 'node:stream';
import { createHttpClient, isStream, snapshot } from 'secondwind/extend';

/**
 * Makes `request(url, { method, headers, body, signal, retry })`, which gives an `IncomingMessage` whatever its status.
 * `options` and `retry` are those of `createFetch`. Like node:http itself, it follows no redirects.
 */
export function createRequest(options) {
  // It checks the options, and keeps the state of each origin.
  const client = createHttpClient(options);

  // Async, so that a wrong option or key is a rejection and not a throw.
  async function request(url, { method = 'GET', headers: given, body, signal, retry } = {}) {
    const headers = new Headers(given);
    const exchange = {
      // The snapshot gives every attempt the same bytes, even if the caller changes theirs meanwhile.
      request: { url: `${url}`, method: method.toUpperCase(), headers, body: snapshot(body, headers) },
      signal,
      // A key, a hook or a target changes a copy, so that no attempt sees another's changes.
      copyHeaders: (original) => new Headers(original),
      send,
      // With no redirects, a refused connection proves that nothing was applied.
      mayHaveRedirected: () => false,
      // A response that the caller will never see must not hold its socket.
      discard: (response) => response.destroy?.(),
    };
    return client.send(exchange, retry);
  }

  // Adds `policy(url)` and the other controls.
  return Object.assign(request, client.controls);
}

/** Sends one attempt. secondwind reads the response's `status` and `headers`, and knows Node's error codes. */
async function send({ url, method, headers: shared, body }, attempt) {
  // Attempts may share the request, so it is left as it is.
  const headers = new Headers(shared);
  const content = await encode(body, headers);
  const { request } = new URL(url).protocol === 'https:' ? https : http;

  return new Promise((resolve, reject) => {
    // The signal aborts on a timeout, on the caller's abort, and when a hedged copy has won.
    const outgoing = request(url, { method, headers: Object.fromEntries(headers), signal: attempt.signal });
    // Hooks are given the response as it is, so this lets one that was written for fetch read `status`.
    outgoing.on('response', (response) => resolve(Object.assign(response, { status: response.statusCode })));
    outgoing.on('error', reject);
    if (isStream(content)) pipeline(content, outgoing, (error) => error && reject(error));
    else outgoing.end(content);
  });
}

/** Turns any body that fetch takes into a stream or bytes, and sets the headers that describe it. */
async function encode(body, headers) {
  if (body === undefined || body === null) return undefined;
  if (isStream(body)) {
    if (!headers.has('content-length')) headers.set('transfer-encoding', 'chunked');
    return body;
  }
  const encoded = new Response(body);
  const type = encoded.headers.get('content-type');
  // A form from a hook has a boundary of its own.
  if (type && (body instanceof FormData || !headers.has('content-type'))) headers.set('content-type', type);
  const bytes = Buffer.from(await encoded.arrayBuffer());
  headers.set('content-length', `${bytes.length}`);
  return bytes;
}
