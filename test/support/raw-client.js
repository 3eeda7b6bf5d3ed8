import { once } from 'node:events';
import { request } from 'node:http';
import { buffer } from 'node:stream/consumers';

/** Starts a keyed JSON POST. A header set to `undefined` is left out. */
export function start(url, { method = 'POST', path = '/pay', key = 'k', headers, body = '{"amount":5}' } = {}) {
  const all = {
    'x-user': 'alice',
    'content-type': 'application/json',
    'idempotency-key': key ?? undefined,
    ...headers,
  };
  const req = request(url + path, { method, agent: false, headers: JSON.parse(JSON.stringify(all)) });
  return req.on('error', () => {}).end(method === 'GET' ? undefined : body);
}

/** Sends it, and gives the response's bytes as they were sent. */
export async function send(url, options) {
  const [res] = await once(start(url, options), 'response');
  const body = await buffer(res);
  const isProblem = res.headers['content-type']?.startsWith('application/problem+json');
  return {
    status: res.statusCode,
    headers: res.headers,
    body,
    text: `${body}`,
    problem: isProblem ? JSON.parse(body).code : undefined,
  };
}

/** A promise with its resolver. */
export function latch() {
  let open;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { open, opened };
}
