import { Buffer, isUtf8 } from 'node:buffer';
import { asBuffer, encode } from '../encode.js';
import { sha256 } from '../identity.js';

/** A request's body: its bytes, or what a parser that ran first made of them. */
export type RequestBody = Uint8Array | { readonly parsed: unknown };

/** More digits than a double holds, or an exponent that may overflow one. */
const INEXACT_NUMBER = /[\d.]{16}|\d[eE][+-]?\d{3}/;
const JSON_TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** `JSON.parse` would round two long numbers to one, so they are compared as text. */
function parseExactly(text: string): unknown {
  if (!INEXACT_NUMBER.test(text)) return JSON.parse(text);
  // Also proves that every string ends, without which the search for tokens takes quadratic time.
  JSON.parse(text);
  const isExact = (token: string): boolean =>
    token[0] === '"' || !INEXACT_NUMBER.test(token) || `${Number(token)}` === token;
  return JSON.parse(text.replace(JSON_TOKEN, (token) => (isExact(token) ? token : `{"$number":"${token}"}`)));
}

/** Fields in any order. Latin-1 keeps escapes that are not UTF-8 apart. */
function sortedFields(text: string): string {
  const fields = new URLSearchParams(
    text.replace(/%([89a-f][\da-f])/gi, (_, hex) => String.fromCharCode(Number.parseInt(hex, 16))),
  );
  fields.sort();
  return `${fields}`;
}

/** The parts between the boundaries, which a client draws afresh each time that it encodes a form. */
function multipartParts(body: Buffer, contentType: string): string {
  const declared = `--${/boundary\s*=\s*"?([^";]+)/i.exec(contentType)?.[1]?.trim()}`;
  // A framework that re-encodes a parsed form draws a boundary of its own.
  const boundary = body.includes(declared) ? declared : body.toString('latin1', 0, 80).split('\r\n')[0];
  if (!boundary?.startsWith('--') || boundary.length < 3) return sha256(body);
  return sha256(
    body
      .toString('latin1')
      .split(boundary)
      .map((part) => `${part.length}:${part}`)
      .join(''),
  );
}

function bodyText(body: RequestBody, contentType: string): string {
  if (!ArrayBuffer.isView(body)) {
    const { parsed } = body;
    if (typeof parsed === 'string' && !/json/i.test(contentType)) return bodyText(Buffer.from(parsed), contentType);
    return ArrayBuffer.isView(parsed) ? bodyText(asBuffer(parsed), contentType) : `json ${encode(parsed, true)}`;
  }
  const bytes = asBuffer(body);
  const type = contentType.split(';')[0]?.trim().toLowerCase() ?? '';
  if (type.startsWith('multipart/')) return `multipart ${multipartParts(bytes, contentType)}`;
  if (type === 'application/x-www-form-urlencoded') return `form ${sortedFields(bytes.toString('latin1'))}`;
  if (type.endsWith('json') && isUtf8(bytes)) {
    try {
      return `json ${encode(parseExactly(bytes.toString()), true)}`;
    } catch {
      // The application reports malformed JSON. Its bytes identify it.
    }
  }
  return `bytes ${sha256(bytes)}`;
}

/** A text that is the same for two requests exactly when they ask for the same thing. Stored fingerprints depend on it. */
export function payloadOf(method: string, target: string, contentType: string, body: RequestBody): string {
  const queryAt = target.indexOf('?');
  const path = queryAt < 0 ? target : target.slice(0, queryAt);
  const query = queryAt < 0 ? '' : sortedFields(target.slice(queryAt + 1));
  return `${method} ${path}?${query}\n${bodyText(body, contentType)}`;
}
