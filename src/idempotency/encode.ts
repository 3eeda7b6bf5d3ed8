// JSON, with tags for the values that JSON would lose or confuse. Both stored results and fingerprints depend on this
// text, so a change to it needs a new record version.
import { Buffer } from 'node:buffer';
import type { Fields } from '../classify/verdict.js';
import { fail } from '../control/check.js';
import { StringWriter, type TextWriter } from './text-writer.js';

/** Also what ends a cycle. */
export const DEEPEST = 500;

export class TooDeepError extends TypeError {
  constructor() {
    super(`secondwind: a value is cyclic, or nested more than ${DEEPEST} deep`);
  }
}

/** An object with such a key would be taken for a tag, or could not be assigned. It is written as a list of pairs. */
export const isReservedKey = (key: string): boolean => key === '$type' || key === '__proto__';

/** JavaScript lists such keys before all others, in numeric order, and so does the canonical form. */
export const isArrayIndex = (key: string): boolean => /^(0|[1-9]\d*)$/.test(key) && Number(key) < 2 ** 32 - 1;

export const asBuffer = (bytes: ArrayBufferView): Buffer =>
  Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);

/** The text of a value, for a result. */
export const encode = (value: unknown): string => textOf(value, false, 0);

/** Writes the text that is the same for equal values, whatever the order of their keys. Nothing is copied. */
export const writeCanonical = (value: unknown, out: TextWriter, depth = 0): void =>
  new Encoder(out, true).value(value, depth);

function textOf(value: unknown, isCanonical: boolean, depth: number): string {
  const out = new StringWriter();
  new Encoder(out, isCanonical).value(value, depth);
  return out.finish();
}

const tagged = (type: string, text: string): string => `{"$type":"${type}","value":"${text}"}`;

function primitiveText(value: unknown): string {
  if (typeof value === 'number') return Number.isFinite(value) ? `${value}` : tagged('Number', `${value}`);
  if (typeof value === 'boolean' || value === null) return `${value}`;
  if (typeof value === 'bigint') return tagged('BigInt', `${value}`);
  if (value === undefined) return '{"$type":"Undefined"}';
  return fail(`a ${typeof value} cannot be encoded`);
}

class Encoder {
  readonly #out: TextWriter;
  readonly #isCanonical: boolean;

  constructor(out: TextWriter, isCanonical: boolean) {
    this.#out = out;
    this.#isCanonical = isCanonical;
  }

  value(value: unknown, depth: number): void {
    if (typeof value === 'string') this.#out.writeQuoted(value);
    else if (typeof value !== 'object' || value === null) this.#out.write(primitiveText(value));
    else if (depth > DEEPEST) throw new TooDeepError();
    else if (Array.isArray(value)) this.#array(value, depth + 1);
    else if (value.constructor === Object && typeof (value as Fields).toJSON !== 'function')
      this.#object(value, depth + 1);
    else this.#instance(value, depth + 1);
  }

  #array(items: unknown[], depth: number): void {
    for (let index = 0; index < items.length; index++) {
      this.#out.write(index ? ',' : '[');
      this.value(items[index], depth);
    }
    this.#out.write(items.length ? ']' : '[]');
  }

  #object(value: Fields, depth: number): void {
    const keys = Object.keys(value);
    if (value.$type !== undefined || keys.includes('__proto__')) {
      const pairs = (this.#isCanonical ? keys.sort() : keys).map((key) => [key, value[key]]);
      this.#taggedList('Object', pairs, depth);
      return;
    }
    let separator = '{';
    for (const key of this.#isCanonical ? inCanonicalOrder(keys) : keys) {
      const field = value[key];
      if (field === undefined) continue;
      this.#out.write(separator);
      this.#out.writeQuoted(key);
      this.#out.write(':');
      this.value(field, depth);
      separator = ',';
    }
    this.#out.write(separator === '{' ? '{}' : '}');
  }

  #instance(value: Fields, depth: number): void {
    // By tag, since Jest's sandbox has classes of its own.
    const type = Object.prototype.toString.call(value).slice('[object '.length, -1);
    if (ArrayBuffer.isView(value) && (this.#isCanonical || (value as Uint8Array).BYTES_PER_ELEMENT === 1)) {
      this.#out.write(tagged(Buffer.isBuffer(value) ? 'Buffer' : 'Bytes', asBuffer(value).toString('base64')));
    } else if (type === 'ArrayBuffer') this.#instance(new Uint8Array(value as ArrayBuffer), depth);
    else if (type === 'Date') this.#out.write(tagged(type, `${(value as Date).getTime()}`));
    else if (type === 'Map' || type === 'Set') {
      const items = [...(value as Set<unknown>)];
      this.#taggedList(type, this.#isCanonical ? items.map((item) => textOf(item, true, depth)).sort() : items, depth);
    } else if (typeof (value as Fields).toJSON === 'function') this.value((value as Fields).toJSON(), depth);
    else {
      // Any two of these would look alike, having no fields that we can see.
      const name = value.constructor?.name ?? 'Object';
      if (type !== 'Object' || (name !== 'Object' && !Object.keys(value).length))
        fail(`a ${name || 'class instance'} cannot be encoded`);
      this.#object(value, depth);
    }
  }

  #taggedList(type: string, items: unknown[], depth: number): void {
    this.#out.write(`{"$type":"${type}","value":`);
    this.#array(items, depth);
    this.#out.write('}');
  }
}

const FEW_KEYS = 16;

/** Sorts what `Object.keys` gave, which begins with any array indices, in order already. */
function inCanonicalOrder(keys: string[]): string[] {
  let indices = 0;
  while (indices < keys.length && (keys[indices] as string) < ':' && isArrayIndex(keys[indices] as string)) indices++;
  if (keys.length > FEW_KEYS) return keys.splice(0, indices).concat(keys.sort());
  // The built-in sort has a fixed cost several times that of sorting a few keys.
  for (let next = indices + 1; next < keys.length; next++) {
    const key = keys[next] as string;
    let index = next;
    for (; index > indices && (keys[index - 1] as string) > key; index--) keys[index] = keys[index - 1] as string;
    keys[index] = key;
  }
  return keys;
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
