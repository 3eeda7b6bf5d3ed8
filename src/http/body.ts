import type { Fields } from '../classify/verdict.js';
import { isObject } from '../control/check.js';
import type { Body, RequestHeaders } from './draft.js';

/** A web stream, a Node stream or an async iterable: it can be read only once. */
export const isStream = (body: unknown): boolean =>
  isObject(body) && !!(body.getReader ?? body.pipe ?? body[Symbol.asyncIterator]);

/** A body that gives the same bytes at each use, even if the caller changes theirs meanwhile. A form's is a promise. */
export function snapshot(body: Body, headers: RequestHeaders): Body | Promise<Body> {
  // By tag, since Jest's sandbox has classes of its own.
  const kind = (body as Fields | undefined)?.[Symbol.toStringTag];
  if (ArrayBuffer.isView(body)) return new Uint8Array(body.buffer, body.byteOffset, body.byteLength).slice();
  if (kind === 'ArrayBuffer') return (body as ArrayBuffer).slice(0);
  if (kind === 'URLSearchParams') return new URLSearchParams(body as URLSearchParams);
  if (kind !== 'FormData') return body;
  // Each encoding of a form draws a new boundary.
  const encoded = new Response(body);
  if (!headers.get('content-type')) headers.set('content-type', encoded.headers.get('content-type') as string);
  return encoded.arrayBuffer();
}

/** The bytes of a request's body, or `undefined` if it was made from a stream. */
export function bytesOf(request: Request): Promise<ArrayBuffer> | undefined {
  try {
    // No field tells the two apart, but the Fetch standard refuses this mode for a stream, and leaves it unread.
    return new Request(request, { method: 'POST', mode: 'no-cors', redirect: 'follow', signal: null }).arrayBuffer();
  } catch {
    // A stream, or a body already used, which fetch will report.
  }
}
