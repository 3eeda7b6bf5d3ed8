import { Buffer } from 'node:buffer';
import type { TextWriter } from '../../text-writer.js';
import { sortedOrder } from './sorted-order.js';

/** `URLSearchParams` needs up to 40 bytes of heap for each byte of a form, so a larger one is sorted off the heap. */
const LARGEST_SMALL_FORM = 2 ** 20;

const [AMPERSAND, EQUALS, PERCENT, PLUS, SPACE, QUESTION_MARK] = Buffer.from('&=%+ ?');

/** Fields in any order. Latin-1 keeps escapes that are not UTF-8 apart. */
export function sortedFields(text: string): string {
  const fields = new URLSearchParams(
    text.replace(/%([89a-f][\da-f])/gi, (_, hex) => String.fromCharCode(Number.parseInt(hex, 16))),
  );
  fields.sort();
  return `${fields}`;
}

/** Writes the text that `sortedFields` would give, for a body of any size. */
export function writeSortedForm(body: Buffer, out: TextWriter): void {
  if (body.length <= LARGEST_SMALL_FORM) {
    out.write(sortedFields(body.toString('latin1')));
    return;
  }
  const { bytes, starts, valueStarts, count } = decodeFields(body);
  const spellings = Array.from({ length: 256 }, (_, byte) =>
    `${new URLSearchParams({ '': String.fromCharCode(byte) })}`.slice('='.length),
  );

  function compareNames(one: number, other: number): number {
    let [left, right] = [starts[one] as number, starts[other] as number];
    const [leftEnd, rightEnd] = [valueStarts[one] as number, valueStarts[other] as number];
    for (; left < leftEnd && right < rightEnd; left++, right++) {
      if (bytes[left] !== bytes[right]) return (bytes[left] as number) - (bytes[right] as number);
    }
    return leftEnd - left - (rightEnd - right);
  }

  function writeBytes(start: number, end: number): void {
    for (let at = start; at < end; at++) out.write(spellings[bytes[at] as number] as string);
  }

  sortedOrder(count, compareNames).forEach((field, place) => {
    if (place) out.write('&');
    writeBytes(starts[field] as number, valueStarts[field] as number);
    out.write('=');
    writeBytes(valueStarts[field] as number, starts[field + 1] as number);
  });
}

/** A form's names and values, unescaped and laid end to end, with where each field and each value starts. */
interface Fields {
  readonly bytes: Buffer;
  readonly starts: Uint32Array;
  readonly valueStarts: Uint32Array;
  readonly count: number;
}

function decodeFields(body: Buffer): Fields {
  const bytes = Buffer.allocUnsafe(body.length);
  const mostFields = Math.ceil(body.length / 'a&'.length);
  const starts = new Uint32Array(mostFields + 1);
  const valueStarts = new Uint32Array(mostFields);
  let count = 0;
  let size = 0;
  for (let at = body[0] === QUESTION_MARK ? 1 : 0; at < body.length; at++) {
    if (body[at] === AMPERSAND) continue;
    let valueStart: number | undefined;
    for (; at < body.length && body[at] !== AMPERSAND; at++) {
      const escaped = body[at] === PERCENT ? 16 * hexDigit(body[at + 1]) + hexDigit(body[at + 2]) : Number.NaN;
      if (escaped >= 0) {
        bytes[size++] = escaped;
        at += 2;
      } else if (body[at] === EQUALS && valueStart === undefined) valueStart = size;
      else bytes[size++] = (body[at] === PLUS ? SPACE : body[at]) as number;
    }
    valueStarts[count] = valueStart ?? size;
    starts[++count] = size;
  }
  return { bytes, starts, valueStarts, count };
}

/** NaN if the byte is not one. */
const hexDigit = (byte = 0): number => Number.parseInt(String.fromCharCode(byte), 16);
