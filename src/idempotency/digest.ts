import { createHash, type Hash, hash } from 'node:crypto';
import { TextWriter } from './text-writer.js';

export const sha256 = (data: string | Uint8Array): string => hash('sha256', data, 'hex');

/** The SHA-256 of a text that may be too long to hold. A short one is hashed in one call, which is faster. */
export class Digest extends TextWriter {
  #hash: Hash | undefined;

  constructor(start = '') {
    super();
    this.write(start);
  }

  protected passOn(bytes: Uint8Array): void {
    if (bytes.length) this.#hash = (this.#hash ?? createHash('sha256')).update(bytes);
  }

  finish(): string {
    return this.#hash ? this.#hash.update(this.rest()).digest('hex') : sha256(this.rest());
  }
}
