import type { Context, Next } from 'hono';
import type { Recording } from '../../extend/index.js';
import { ByteCollector, fail, ignore } from '../../extend/index.js';
import { collect } from './bodies.js';

const hasNoBody = (status: number): boolean => status === 204 || status === 205 || status === 304;

/** Hono copies the old response's headers onto a new one, unless it is cleared first. */
export function setResponse(c: Context, body: unknown, status: number, headers: Headers): void {
  c.res = undefined;
  c.res = new Response(hasNoBody(status) ? null : (body as BodyInit), { status, headers });
}

/** On Node a handler can write past Hono, to `c.env.outgoing`. That answer would leave before its transaction commits. */
export function withoutRawResponse(c: Context, next: Next, recording: Recording): Promise<void> {
  const outgoing = c.env?.outgoing;
  if (!outgoing) return next();
  const { writeHead } = outgoing;
  const restore = (): void => {
    outgoing.writeHead = writeHead;
  };
  outgoing.writeHead = () => fail('under transact, return a Response: c.env.outgoing cannot be held until the commit');
  // A handler that is cut off is answered for, and may never return.
  recording.completion.catch(restore);
  return next().finally(restore);
}

/** Reads a response's body to its end, or to the size that is recorded, whether or not its client reads too. */
class BodyCopy {
  readonly collector = new ByteCollector();
  /** Says whether the body has ended within the size. */
  readonly isWhole: Promise<boolean>;
  readonly #reader: ReadableStreamDefaultReader<Uint8Array>;
  #isCollecting = true;
  #onProgress = ignore;

  constructor(body: ReadableStream<Uint8Array>, maxBytes: number) {
    this.#reader = body.getReader();
    this.isWhole = collect(this.#reader, this.collector, maxBytes, () => this.#onProgress()).finally(() => {
      this.#isCollecting = false;
      this.#onProgress();
    });
  }

  cancel(): void {
    this.#reader.cancel().catch(ignore);
  }

  /** The body for the client: what has been collected, then any more. It ends only after `beforeEnd`. */
  stream(beforeEnd: () => Promise<unknown>, onCancel: () => void): ReadableStream<Uint8Array> {
    const { collector } = this;
    let sent = 0;
    const pull = async (client: ReadableStreamDefaultController<Uint8Array>): Promise<void> => {
      while (this.#isCollecting && sent === collector.size) {
        await new Promise<void>((wake) => {
          this.#onProgress = wake;
        });
      }
      if (sent < collector.size) {
        const chunk = new Uint8Array(collector.bytes().subarray(sent));
        sent = collector.size;
        return client.enqueue(chunk);
      }
      const { done, value } = await this.#reader.read();
      if (!done) return client.enqueue(value);
      await beforeEnd();
      client.close();
    };
    const cancel = (): void => {
      onCancel();
      this.isWhole.then(() => this.cancel(), ignore);
    };
    return new ReadableStream({ pull, cancel });
  }
}

/**
 * Records the response that the handler has left in `c`, and puts an equal one in its place. If its body is slow to
 * come, `onStreaming` is told that it must leave now, and only its end waits for `stored`.
 */
export async function recordResponse(
  c: Context,
  recording: Recording,
  inherited: Headers,
  stored: () => Promise<unknown>,
  onStreaming: () => void,
): Promise<void> {
  if (!c.finalized) fail('the handler returned no response');
  const outgoing = c.env?.outgoing;
  if (outgoing?.headersSent) {
    // The handler has written past Hono, so only its status is known.
    recording.begin(outgoing.statusCode, false);
    return recording.finish({ status: outgoing.statusCode, headers: {}, body: undefined });
  }
  const { status, body } = c.res;
  const headers = new Headers(c.res.headers);
  if (recording.begin(status, headers.has('retry-after'))) headers.set('x-should-retry', 'false');
  const own = Object.fromEntries([...headers].filter(([name, value]) => inherited.get(name) !== value));
  const copy = new BodyCopy(body ?? new Blob().stream(), recording.maxBytes);
  recording.completion.catch(() => copy.cancel());

  let hasLeft = false;
  const leave = (): void => {
    hasLeft = true;
    setResponse(
      c,
      copy.stream(stored, () => recording.onClientGone()),
      status,
      headers,
    );
    onStreaming();
  };
  const cancelTimer = recording.holdsAll ? ignore : recording.soon(leave);
  try {
    const whole = (await copy.isWhole) ? copy.collector.bytes() : undefined;
    recording.finish({ status, headers: own, body: whole });
    if (hasLeft) return;
    if (whole) setResponse(c, whole, status, headers);
    else if (!recording.holdsAll) leave();
  } catch (cause) {
    recording.breakOff(cause);
  } finally {
    cancelTimer();
  }
}
