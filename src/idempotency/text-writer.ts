import { Buffer } from 'node:buffer';

const FIRST_BUFFER_BYTES = 512;
const LARGEST_BUFFER_BYTES = 65_536;
/** Above this length, a native copy beats a loop. */
const SHORT_TEXT = 48;
const [SPACE, QUOTE, BACKSLASH, TILDE] = [...Buffer.from(' "\\~')] as [number, number, number, number];

/** Takes a text of any length in many small pieces, and passes it on as UTF-8 in a few large ones. */
export abstract class TextWriter {
  #buffer = Buffer.allocUnsafe(FIRST_BUFFER_BYTES);
  #size = 0;

  /** The bytes are only lent. They end with a whole character. */
  protected abstract passOn(bytes: Buffer): void;

  /** The bytes that have not been passed on. */
  protected rest(): Buffer {
    return this.#buffer.subarray(0, this.#size);
  }

  write(text: string): void {
    if (text.length <= SHORT_TEXT && this.#copyAscii(text)) return;
    // A character is at most three bytes.
    const mostBytes = 3 * text.length;
    this.#makeRoom(mostBytes);
    if (mostBytes > LARGEST_BUFFER_BYTES) this.passOn(Buffer.from(text));
    else this.#size += this.#buffer.write(text, this.#size);
  }

  /** Writes what `JSON.stringify(text)` would give. */
  writeQuoted(text: string): void {
    if (text.length > SHORT_TEXT || !this.#copyQuoted(text)) this.write(JSON.stringify(text));
  }

  /** Says whether the text was ASCII. If not, nothing has been written. */
  #copyAscii(text: string): boolean {
    this.#makeRoom(text.length);
    const buffer = this.#buffer;
    let at = this.#size;
    for (let index = 0; index < text.length; index++) {
      const code = text.charCodeAt(index);
      if (code > TILDE) return false;
      buffer[at++] = code;
    }
    this.#size = at;
    return true;
  }

  /** Says whether the text was ASCII that needs no escapes. If not, nothing has been written. */
  #copyQuoted(text: string): boolean {
    this.#makeRoom(text.length + 2);
    const buffer = this.#buffer;
    let at = this.#size;
    buffer[at++] = QUOTE;
    for (let index = 0; index < text.length; index++) {
      const code = text.charCodeAt(index);
      if (code < SPACE || code > TILDE || code === QUOTE || code === BACKSLASH) return false;
      buffer[at++] = code;
    }
    buffer[at++] = QUOTE;
    this.#size = at;
    return true;
  }

  #makeRoom(bytes: number): void {
    if (this.#size + bytes <= this.#buffer.length) return;
    this.passOn(this.rest());
    this.#size = 0;
    const wanted = Math.min(Math.max(4 * this.#buffer.length, bytes), LARGEST_BUFFER_BYTES);
    if (wanted > this.#buffer.length) this.#buffer = Buffer.allocUnsafe(wanted);
  }
}

/** Gives the text back as one string. */
export class StringWriter extends TextWriter {
  #text = '';

  protected passOn(bytes: Buffer): void {
    this.#text += bytes.toString();
  }

  finish(): string {
    return this.#text + this.rest().toString();
  }
}
