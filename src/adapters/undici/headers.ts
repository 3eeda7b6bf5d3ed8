import type { Fields } from '../../extend/client.js';

/** A request's or a response's headers. Names are matched in any letter case. */
export interface HeaderMap {
  /** Repeated headers are joined with commas. */
  get(name: string): string | null;
  set(name: string, value: string): void;
  delete(name: string): void;
}

/** undici also takes names and values in one flat array, or pairs in any iterable. */
function asRecord(given: Iterable<unknown>): Fields {
  const items = [...given];
  const flat = (Array.isArray(items[0]) ? items.flat() : items) as string[];
  const record: Fields = Object.create(null);
  for (let index = 0; index < flat.length; index += 2) {
    const name = `${flat[index]}`;
    record[name] = name in record ? [record[name], flat[index + 1]].flat() : flat[index + 1];
  }
  return record;
}

/** Headers in a plain object, which a change replaces and never alters. */
export class PlainHeaders implements HeaderMap {
  declare record: Fields | null | undefined;

  constructor(given: Fields | null | undefined) {
    this.record = given?.[Symbol.iterator] ? asRecord(given as Iterable<unknown>) : given;
  }

  get(name: string): string | null {
    const { record } = this;
    for (const key in record)
      if (isSameName(key, name) && record[key] !== undefined) return [record[key]].flat().join(', ');
    return null;
  }

  set(name: string, value: string): void {
    if (this.get(name) === value) return;
    this.delete(name);
    (this.record as Fields)[name] = value;
  }

  delete(name: string): void {
    this.record = Object.fromEntries(Object.entries(this.record ?? {}).filter(([key]) => !isSameName(key, name)));
  }
}

const isSameName = (one: string, other: string): boolean =>
  one.length === other.length && one.toLowerCase() === other.toLowerCase();
