import { Buffer } from 'node:buffer';
import type { Fields } from '../classify/verdict.js';
import { fail } from '../control/check.js';

/** Also what ends a cycle. */
const DEEPEST = 500;
/** Text that JSON quotes as it is. */
const PLAIN_TEXT = /^[ !#-[\]-~]*$/;
const SHORT_TEXT = 64;

const quote = (text: string): string =>
  text.length < SHORT_TEXT && PLAIN_TEXT.test(text) ? `"${text}"` : JSON.stringify(text);
const tagged = (type: string, json: string): string => `{"$type":"${type}","value":${json}}`;

export const asBuffer = (bytes: ArrayBufferView): Buffer =>
  Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);

/**
 * JSON, with tags for the values that JSON would lose or confuse. `isCanonical` sorts the keys of objects.
 * Both stored results and fingerprints depend on this text, so a change to it needs a new record version.
 */
export function encode(value: unknown, isCanonical: boolean, depth = 0): string {
  switch (typeof value) {
    case 'string':
      return quote(value);
    case 'number':
      return Number.isFinite(value) ? `${value}` : tagged('Number', `"${value}"`);
    case 'boolean':
      return `${value}`;
    case 'bigint':
      return tagged('BigInt', `"${value}"`);
    case 'undefined':
      return tagged('Undefined', '0');
    case 'object':
      if (depth > DEEPEST) fail(`a value is cyclic, or nested more than ${DEEPEST} deep`);
      return value === null ? 'null' : encodeObject(value, isCanonical, depth + 1);
    default:
      return fail(`a ${typeof value} cannot be encoded`);
  }
}

function encodeObject(value: Fields, isCanonical: boolean, depth: number): string {
  let text = '';
  if (Array.isArray(value)) {
    for (const item of value) text += `${text && ','}${encode(item, isCanonical, depth)}`;
    return `[${text}]`;
  }
  if (value.constructor !== Object || typeof value.toJSON === 'function') {
    const special = encodeInstance(value, isCanonical, depth);
    if (special) return special;
  }
  const keys = Object.keys(value);
  if (isCanonical) sort(keys);
  if (value.$type !== undefined)
    return tagged(
      'Object',
      encode(
        keys.map((key) => [key, value[key]]),
        isCanonical,
        depth,
      ),
    );
  for (const key of keys) {
    const item = value[key];
    if (item !== undefined) text += `${text && ','}${quote(key)}:${encode(item, isCanonical, depth)}`;
  }
  return `{${text}}`;
}

function encodeInstance(value: Fields, isCanonical: boolean, depth: number): string | undefined {
  if (ArrayBuffer.isView(value)) {
    return tagged(Buffer.isBuffer(value) ? 'Buffer' : 'Bytes', `"${asBuffer(value).toString('base64')}"`);
  }
  // By tag, since Jest's sandbox has classes of its own.
  const type = Object.prototype.toString.call(value).slice('[object '.length, -1);
  if (type === 'ArrayBuffer') return encode(new Uint8Array(value as ArrayBuffer), isCanonical);
  if (type === 'Date') return tagged(type, `"${value.getTime()}"`);
  if (type === 'Map' || type === 'Set') {
    const items = [...(value as Set<unknown>)].map((item) => encode(item, isCanonical, depth));
    return tagged(type, `[${isCanonical ? items.sort() : items}]`);
  }
  if (typeof value.toJSON === 'function') return encode(value.toJSON(), isCanonical, depth);
  // Any two of these would look alike, having no fields that we can see.
  const name = value.constructor?.name ?? 'Object';
  if (type !== 'Object' || (name !== 'Object' && !Object.keys(value).length)) fail(`a ${name} cannot be encoded`);
}

const FEW_KEYS = 16;

/** The built-in sort has a fixed cost several times that of sorting a few keys. */
function sort(keys: string[]): void {
  if (keys.length > FEW_KEYS) return void keys.sort();
  for (let next = 1; next < keys.length; next++) {
    const key = keys[next] as string;
    let index = next;
    for (; index && (keys[index - 1] as string) > key; index--) keys[index] = keys[index - 1] as string;
    keys[index] = key;
  }
}

const DECODERS: Record<string, (value: never) => unknown> = {
  Number,
  BigInt,
  Undefined: () => undefined,
  Object: Object.fromEntries,
  Buffer: (text: string) => Buffer.from(text, 'base64'),
  Bytes: (text: string) => new Uint8Array(Buffer.from(text, 'base64')),
  Date: (time: string) => new Date(Number(time)),
  Map: (entries: [unknown, unknown][]) => new Map(entries),
  Set: (items: unknown[]) => new Set(items),
};

const untag = (_: string, item: Fields | null): unknown =>
  item?.$type ? DECODERS[item.$type]?.(item.value as never) : item;

export const decode = (text: string): unknown => JSON.parse(text, text.includes('{"$type":') ? untag : undefined);
