import type { Context } from 'hono';
import { ByteCollector } from '../../extend/index.js';

/** Reads a stream into `collector`, until its end or until that holds more than `maxBytes`. Says whether it ended. */
export async function collect(
  reader: ReadableStreamDefaultReader<Uint8Array>,
  collector: ByteCollector,
  maxBytes: number,
  onChunk?: () => void,
): Promise<boolean> {
  while (collector.size <= maxBytes) {
    const { done, value } = await reader.read();
    if (done) return true;
    collector.add(value);
    onChunk?.();
  }
  return false;
}

/** Reads the request's body, or a little over `maxBytes` of it, and leaves it readable through `c.req` and `c.req.raw`. */
export async function peekBody(c: Context, maxBytes: number): Promise<Uint8Array> {
  const { raw } = c.req;
  // An earlier middleware has read it, and Hono has it cached.
  if (raw.bodyUsed || !raw.body) return new Uint8Array(await c.req.arrayBuffer());
  const collector = new ByteCollector();
  await collect(raw.body.getReader(), collector, maxBytes);
  // A clone would keep each chunk as it came, and a body can come a byte at a time.
  const { url, method, headers, signal, cf } = raw as Request & { cf?: unknown };
  c.req.raw = new Request(url, { method, headers, signal, cf, body: collector.bytes() } as RequestInit);
  return collector.bytes();
}
