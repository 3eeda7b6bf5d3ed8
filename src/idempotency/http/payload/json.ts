import { Buffer } from 'node:buffer';
import { DEEPEST, isArrayIndex, isReservedKey, writeCanonical } from '../../encode.js';
import { TextWriter } from '../../text-writer.js';
import { sortedOrder } from './sorted-order.js';

/** Parsed JSON takes up to 20 times its size in heap, so a larger array or object is parsed a piece at a time. */
const PIECE_BYTES = 256 * 1024;

const [QUOTE, BACKSLASH, COMMA, COLON, OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] = Buffer.from('"\\,:[]{}');
const WHITESPACE = new Set(Buffer.from(' \t\n\r'));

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

/** Writes the canonical form of the value that `bytes` hold, in little memory. Throws if they are not JSON. */
export function writeCanonicalJson(bytes: Buffer, out: TextWriter): void {
  if (bytes.length <= PIECE_BYTES) writeCanonical(parseExactly(bytes.toString()), out);
  else new LargeJson(bytes).write(0, bytes.length, 0, out);
}

function malformed(): never {
  throw new SyntaxError('The JSON is malformed, or nested too deep');
}

class Discarder extends TextWriter {
  protected passOn(): void {}
}

/** Walks the large arrays and objects of a JSON text, and leaves everything smaller to `JSON.parse`. */
class LargeJson {
  readonly #bytes: Buffer;
  readonly #nowhere = new Discarder();
  /** For the opening bracket of each large array or object, where its closing one is. */
  readonly #closers = new Map<number, number>();

  constructor(bytes: Buffer) {
    this.#bytes = bytes;
    const openers: number[] = [];
    for (let at = 0; at < bytes.length; at++) {
      const byte = bytes[at];
      if (byte === QUOTE) at = this.#closingQuote(at);
      else if (byte === OPEN_ARRAY || byte === OPEN_OBJECT) {
        if (openers.push(at) > DEEPEST + 1) malformed();
      } else if (byte === CLOSE_ARRAY || byte === CLOSE_OBJECT) {
        const opener = openers.pop() ?? malformed();
        if (at - opener > PIECE_BYTES) this.#closers.set(opener, at);
      }
    }
    if (openers.length) malformed();
  }

  /** Writes the one value that lies between `start` and `end`. */
  write(start: number, end: number, depth: number, out: TextWriter): void {
    const opener = this.#skipWhitespace(start);
    const closer = this.#closers.get(opener);
    if (closer === undefined) {
      writeCanonical(parseExactly(this.#text(start, end)), out, depth);
      return;
    }
    const isArray = this.#bytes[opener] === OPEN_ARRAY;
    const isClosedRightly = this.#bytes[closer] === (isArray ? CLOSE_ARRAY : CLOSE_OBJECT);
    if (depth > DEEPEST || !isClosedRightly || this.#skipWhitespace(closer + 1) < end) malformed();
    if (this.#skipWhitespace(opener + 1) === closer) out.write(isArray ? '[]' : '{}');
    else if (isArray) this.#writeArray(opener + 1, closer, depth + 1, out);
    else this.#writeObject(opener + 1, closer, depth + 1, out);
  }

  #writeArray(start: number, end: number, depth: number, out: TextWriter): void {
    for (let at = start; at <= end; ) {
      out.write(at === start ? '[' : ',');
      const runEnd = this.#endOfRun(at, end);
      if (runEnd - at > PIECE_BYTES) this.write(at, runEnd, depth, out);
      else {
        const items = parseExactly(`[${this.#text(at, runEnd)}]`) as unknown[];
        if (!items.length) malformed();
        items.forEach((item, index) => {
          if (index) out.write(',');
          writeCanonical(item, out, depth);
        });
      }
      at = runEnd + 1;
    }
    out.write(']');
  }

  /** The end of as many items as fit in a piece, or else of the first. */
  #endOfRun(start: number, end: number): number {
    let runEnd = this.#endOfItem(start, end);
    while (runEnd < end) {
      const next = this.#endOfItem(runEnd + 1, end);
      if (next - start > PIECE_BYTES) break;
      runEnd = next;
    }
    return runEnd;
  }

  #writeObject(start: number, end: number, depth: number, out: TextWriter): void {
    const { keys, valueStarts } = this.#members(start, end);
    const asPairs = keys.some(isReservedKey);
    const rankOf = (key: string): number => (!asPairs && isArrayIndex(key) ? Number(key) : Number.MAX_VALUE);
    const ranks = new Float64Array(keys.length).map((_, member) => rankOf(keys[member] as string));
    const order = sortedOrder(keys.length, (one, other) => {
      const [oneKey, otherKey] = [keys[one] as string, keys[other] as string];
      return (ranks[one] as number) - (ranks[other] as number) || (oneKey < otherKey ? -1 : Number(oneKey > otherKey));
    });

    let separator = asPairs ? '{"$type":"Object","value":[' : '{';
    order.forEach((member, place) => {
      const key = keys[member] as string;
      const valueStart = valueStarts[member] as number;
      const writeValue = (sink: TextWriter): void =>
        this.write(valueStart, this.#endOfItem(valueStart, end), asPairs ? depth + 1 : depth, sink);
      // Of two members with one key the last counts, but the first must be well formed too.
      if (key === keys[order[place + 1] as number]) {
        writeValue(this.#nowhere);
        return;
      }
      out.write(separator + (asPairs ? `[${JSON.stringify(key)},` : `${JSON.stringify(key)}:`));
      writeValue(out);
      separator = asPairs ? '],' : ',';
    });
    out.write(asPairs ? ']]}' : '}');
  }

  #members(start: number, end: number): { keys: string[]; valueStarts: Uint32Array } {
    let count = 0;
    for (let at = start; at <= end; at = this.#endOfItem(at, end) + 1) count++;
    const keys: string[] = [];
    const valueStarts = new Uint32Array(count);
    for (let at = start; at <= end; at = this.#endOfItem(at, end) + 1) {
      const keyStart = this.#skipWhitespace(at);
      if (this.#bytes[keyStart] !== QUOTE) malformed();
      const keyEnd = this.#closingQuote(keyStart) + 1;
      const colon = this.#skipWhitespace(keyEnd);
      if (this.#bytes[colon] !== COLON) malformed();
      valueStarts[keys.length] = colon + 1;
      keys.push(JSON.parse(this.#text(keyStart, keyEnd)));
    }
    return { keys, valueStarts };
  }

  /** Where the comma is that ends the item or member at `start`, or `end` if it is the last. */
  #endOfItem(start: number, end: number): number {
    let nesting = 0;
    for (let at = start; at < end; at++) {
      const byte = this.#bytes[at];
      if (byte === QUOTE) at = this.#closingQuote(at);
      else if (byte === COMMA && nesting === 0) return at;
      else if (byte === CLOSE_ARRAY || byte === CLOSE_OBJECT) nesting--;
      else if (byte === OPEN_ARRAY || byte === OPEN_OBJECT) {
        const closer = nesting === 0 ? this.#closers.get(at) : undefined;
        if (closer === undefined) nesting++;
        else at = closer;
      }
    }
    return end;
  }

  #closingQuote(opening: number): number {
    const bytes = this.#bytes;
    for (let at = opening + 1; at < bytes.length; at++) {
      if (bytes[at] === QUOTE) return at;
      if (bytes[at] === BACKSLASH) at++;
    }
    return malformed();
  }

  #skipWhitespace(start: number): number {
    let at = start;
    while (WHITESPACE.has(this.#bytes[at] as number)) at++;
    return at;
  }

  #text(start: number, end: number): string {
    return this.#bytes.toString('utf8', start, end);
  }
}
