import { buffer } from 'node:stream/consumers';
import type { Fields } from '../../extend/client.js';
import { type Body, snapshot } from '../../extend/client.js';
import type { PlainHeaders } from './headers.js';

/** Past this, a body that comes from `fetch` is sent once, as a stream is. */
const MOST_BUFFERED_BYTES = 32 * 1024 * 1024;

/** The body in a form that can be sent again, or `undefined` if it is a stream. */
export function repeatable(body: unknown, headers: PlainHeaders): unknown {
  const kind = (body as Fields)[Symbol.toStringTag];
  if (typeof body === 'string' || Array.isArray(body) || kind === 'Blob' || kind === 'File') return body;
  if (ArrayBuffer.isView(body) || kind === 'ArrayBuffer') return snapshot(body as Body, headers);
  if (kind === 'FormData' && !(body as Fields).pipe) {
    // Node's `Response` does not know the `FormData` of the undici package.
    const form = new FormData();
    for (const [name, value] of body as FormData) form.append(name, value);
    return snapshot(form, headers);
  }
  // fetch hands every body down as a generator, and states the length of one that was not a stream.
  const isFromFetch = kind === 'AsyncGenerator' && headers.get('sec-fetch-mode');
  const length = isFromFetch && headers.get('content-length');
  return length && Number(length) <= MOST_BUFFERED_BYTES ? buffer(body as AsyncIterable<Uint8Array>) : undefined;
}
