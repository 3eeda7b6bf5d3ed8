import { Buffer } from 'node:buffer';

/** Gathers a body in one growing buffer. A list of chunks would take a hundred bytes of heap for each, however small. */
export class ByteCollector {
  size = 0;
  #buffer = Buffer.alloc(0);

  /** Copies the chunk, since a writer may reuse its own. */
  add(chunk: Uint8Array): void {
    const size = this.size + chunk.length;
    if (size > this.#buffer.length) {
      const grown = Buffer.allocUnsafe(Math.max(size, 2 * this.size));
      if (this.size) grown.set(this.bytes());
      this.#buffer = grown;
    }
    this.#buffer.set(chunk, this.size);
    this.size = size;
  }

  bytes(): Buffer<ArrayBuffer> {
    return this.size === this.#buffer.length ? this.#buffer : this.#buffer.subarray(0, this.size);
  }
}
