// The stored form of what a function returned or threw: a letter for its kind, then its encoded value.
import { Buffer } from 'node:buffer';
import type { Classification, Fields } from '../classify/verdict.js';
import { fail, isObject } from '../control/check.js';
import { decode, encode } from './encode.js';
import { damaged, IdempotencyError, withVerdict } from './errors.js';

const VALUE = 'v';
const THROWN = 'e';
const NOT_KEPT = 'x';

export const RESULT_NOT_KEPT = `${NOT_KEPT}it was too large, or could not be encoded`;

/** Only these fields of an error are stored. Others, such as an HTTP client's request, may hold credentials. */
const ERROR_FIELDS = ['name', 'message', 'code', 'status', 'statusCode'];

function encodeWithin(maxBytes: number, value: unknown): string {
  const text = encode(value);
  // A character is at most three bytes.
  if (text.length * 3 > maxBytes && Buffer.byteLength(text) > maxBytes) fail('the result exceeds maxResultBytes');
  return text;
}

/** Throws if the value is too large, or cannot be encoded. */
export const valueResult = (value: unknown, maxBytes: number): string => VALUE + encodeWithin(maxBytes, value);

export function errorResult(error: unknown, kind: Classification['kind'], maxBytes: number): string {
  const fields: Fields = isObject(error) ? {} : { message: String(error) };
  for (const name of isObject(error) ? ERROR_FIELDS : []) {
    const field = (error as Fields)[name];
    if (typeof field === 'string' || typeof field === 'number') fields[name] = field;
  }
  // A stored error without a kind is permanent.
  if (kind !== 'permanent') fields.kind = kind;
  return THROWN + encodeWithin(maxBytes, fields);
}

/** Returns the stored value, or throws the stored error. */
export function replay(result: string): unknown {
  const text = result.slice(1);
  if (result[0] === NOT_KEPT) throw new IdempotencyError('result-not-stored', text);
  let stored: unknown;
  try {
    stored = decode(text);
  } catch (cause) {
    throw damaged(cause);
  }
  if (result[0] === VALUE) return stored;
  if (result[0] !== THROWN || !isObject(stored)) throw damaged();
  const { kind = 'permanent', ...fields } = stored as Fields;
  // An error describes only the handler's last step, and says nothing of what the earlier ones did.
  throw withVerdict(Object.assign(new Error(), fields, { replayed: true }), { kind, mayHaveApplied: true });
}
