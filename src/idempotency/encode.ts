import { Buffer } from 'node:buffer';
import type { Fields } from '../classify/verdict.js';
import { fail } from '../control/check.js';

/** Also what ends a cycle. */
const DEEPEST = 500;

const tagged = ($type: string, value?: unknown): object => ({ $type, value });

export const asBuffer = (bytes: ArrayBufferView): Buffer =>
  Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);

/**
 * JSON, with tags for the values that JSON would lose or confuse. `isCanonical` sorts the keys of objects.
 * Both stored results and fingerprints depend on this text, so a change to it needs a new record version.
 */
export const encode = (value: unknown, isCanonical: boolean): string => JSON.stringify(toPlain(value, isCanonical, 0));

/** A value that JSON keeps whole. What needs no change is not copied. */
function toPlain(value: unknown, isCanonical: boolean, depth: number): unknown {
  if (typeof value === 'string' || typeof value === 'boolean' || value === null) return value;
  if (typeof value === 'number') return Number.isFinite(value) ? value : tagged('Number', `${value}`);
  if (typeof value === 'bigint') return tagged('BigInt', `${value}`);
  if (value === undefined) return tagged('Undefined');
  if (typeof value !== 'object') fail(`a ${typeof value} cannot be encoded`);
  if (depth > DEEPEST) fail(`a value is cyclic, or nested more than ${DEEPEST} deep`);
  if (Array.isArray(value)) return plainArray(value, isCanonical, depth + 1);
  const isInstance = value.constructor !== Object || typeof (value as Fields).toJSON === 'function';
  const special = isInstance ? plainInstance(value, isCanonical, depth + 1) : undefined;
  return special === undefined ? plainObject(value, isCanonical, depth + 1) : special;
}

function plainArray(items: unknown[], isCanonical: boolean, depth: number): unknown[] {
  let copy = items;
  for (let index = 0; index < items.length; index++) {
    const item = toPlain(items[index], isCanonical, depth);
    if (item === items[index]) continue;
    if (copy === items) copy = [...items];
    copy[index] = item;
  }
  return copy;
}

function plainObject(value: Fields, isCanonical: boolean, depth: number): unknown {
  const keys = Object.keys(value);
  if (isCanonical) sort(keys);
  // One would be taken for a tag, and the other cannot be assigned.
  if (value.$type !== undefined || keys.includes('__proto__')) {
    return tagged(
      'Object',
      plainArray(
        keys.map((key) => [key, value[key]]),
        isCanonical,
        depth,
      ),
    );
  }
  let copy: Fields = isCanonical ? {} : value;
  for (const key of keys) {
    const field = value[key];
    if (field === undefined) continue;
    const item = toPlain(field, isCanonical, depth);
    if (copy === value && item !== field) copy = { ...value };
    if (copy !== value) copy[key] = item;
  }
  return copy;
}

function plainInstance(value: Fields, isCanonical: boolean, depth: number): unknown {
  if (ArrayBuffer.isView(value) && (isCanonical || (value as Uint8Array).BYTES_PER_ELEMENT === 1))
    return tagged(Buffer.isBuffer(value) ? 'Buffer' : 'Bytes', asBuffer(value).toString('base64'));
  // By tag, since Jest's sandbox has classes of its own.
  const type = Object.prototype.toString.call(value).slice('[object '.length, -1);
  if (type === 'ArrayBuffer') return plainInstance(new Uint8Array(value as ArrayBuffer), isCanonical, depth);
  if (type === 'Date') return tagged(type, `${value.getTime()}`);
  if (type === 'Map' || type === 'Set') {
    const items = plainArray([...(value as Set<unknown>)], isCanonical, depth);
    return tagged(type, isCanonical ? items.map((item) => JSON.stringify(item)).sort() : items);
  }
  if (typeof value.toJSON === 'function') return toPlain(value.toJSON(), isCanonical, depth);
  // Any two of these would look alike, having no fields that we can see.
  const name = value.constructor?.name ?? 'Object';
  if (type !== 'Object' || (name !== 'Object' && !Object.keys(value).length))
    fail(`a ${name || 'class instance'} cannot be encoded`);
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
