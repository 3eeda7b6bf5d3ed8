import { Buffer } from 'node:buffer';
import type { Context } from 'hono';

/** Reads a stream to its end, or gives `undefined` as soon as `fits` refuses the size so far. */
export async function readWhile(
  reader: ReadableStreamDefaultReader<Uint8Array>,
  fits: (bytes: number) => boolean,
): Promise<Buffer<ArrayBuffer> | undefined> {
  const chunks: Uint8Array[] = [];
  for (let size = 0; fits(size); ) {
    const { done, value } = await reader.read();
    if (done) return Buffer.concat(chunks);
    chunks.push(value);
    size += value.length;
  }
}

/** Reads the request's body, and leaves it readable through `c.req` and `c.req.raw`. */
export async function peekBody(c: Context, checkSize: (bytes: number) => void): Promise<Uint8Array> {
  const { raw } = c.req;
  checkSize(Number(raw.headers.get('content-length')));
  // An earlier middleware has read it, and Hono has it cached.
  if (raw.bodyUsed || !raw.body) return new Uint8Array(await c.req.arrayBuffer());
  const fits = (bytes: number): boolean => {
    checkSize(bytes);
    return true;
  };
  return (await readWhile((raw.clone().body as ReadableStream<Uint8Array>).getReader(), fits)) as Buffer;
}
