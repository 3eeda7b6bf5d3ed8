import { Buffer, isUtf8 } from 'node:buffer';
import { Digest, sha256 } from '../../digest.js';
import { asBuffer, DEEPEST, TooDeepError, writeCanonical } from '../../encode.js';
import { IdempotencyError } from '../../errors.js';
import { sortedFields, writeSortedForm } from './form.js';
import { writeCanonicalJson } from './json.js';

/** A request's body: its bytes, or what a parser that ran first made of them. */
export type RequestBody = Uint8Array | { readonly parsed: unknown };

/** The standard allows 70 characters. The search for a far longer boundary could take quadratic time. */
const LONGEST_BOUNDARY = 250;

/** Hashes the parts between the boundaries, which a client draws afresh each time that it encodes a form. */
function multipartHash(body: Buffer, contentType: string): string {
  const declared = `--${/boundary\s*=\s*"?([^";]+)/i.exec(contentType)?.[1]?.trim()}`;
  if (declared.length > LONGEST_BOUNDARY) return sha256(body);
  // A framework that re-encodes a parsed form draws a boundary of its own.
  const boundary = body.includes(declared) ? declared : body.toString('latin1', 0, 80).split('\r\n')[0];
  if (!boundary?.startsWith('--') || boundary.length < 3) return sha256(body);
  const text = body.toString('latin1');
  const digest = new Digest();
  for (let start = 0; start <= text.length; ) {
    const found = text.indexOf(boundary, start);
    const end = found < 0 ? text.length : found;
    digest.write(`${end - start}:${text.slice(start, end)}`);
    start = end + boundary.length;
  }
  return digest.finish();
}

function hashOf(start: string, write: (digest: Digest) => void): string {
  const digest = new Digest(start);
  write(digest);
  return digest.finish();
}

function hashWithBody(head: string, body: RequestBody, contentType: string): string {
  if (!ArrayBuffer.isView(body)) {
    const { parsed } = body;
    if (ArrayBuffer.isView(parsed)) return hashWithBody(head, asBuffer(parsed), contentType);
    if (typeof parsed === 'string' && !/json/i.test(contentType))
      return hashWithBody(head, Buffer.from(parsed), contentType);
    try {
      return hashOf(`${head}json `, (digest) => writeCanonical(parsed, digest));
    } catch (error) {
      throw error instanceof TooDeepError
        ? new IdempotencyError('body-too-large', `it is nested more than ${DEEPEST} deep`)
        : error;
    }
  }
  const bytes = asBuffer(body);
  const type = contentType.split(';')[0]?.trim().toLowerCase() ?? '';
  if (type.startsWith('multipart/')) return sha256(`${head}multipart ${multipartHash(bytes, contentType)}`);
  if (type === 'application/x-www-form-urlencoded')
    return hashOf(`${head}form `, (digest) => writeSortedForm(bytes, digest));
  if (type.endsWith('json') && isUtf8(bytes)) {
    try {
      return hashOf(`${head}json `, (digest) => writeCanonicalJson(bytes, digest));
    } catch {
      // The application reports malformed JSON. Its bytes identify it.
    }
  }
  return sha256(`${head}bytes ${sha256(bytes)}`);
}

/**
 * A hash that is the same for two requests exactly when they ask for the same thing. Stored records depend on it.
 * It is salted with `name`, the key in its scope, so that it does not give away a guessable payload.
 */
export function fingerprintOf(
  name: string,
  method: string,
  target: string,
  contentType: string,
  body: RequestBody,
): string {
  const queryAt = target.indexOf('?');
  const path = queryAt < 0 ? target : target.slice(0, queryAt);
  const query = queryAt < 0 ? '' : sortedFields(target.slice(queryAt + 1));
  return hashWithBody(`${name}${method} ${path}?${query}\n`, body, contentType);
}
