import { Buffer } from 'node:buffer';
import type { OutgoingHttpHeaders, ServerResponse } from 'node:http';
import { ignore } from '../../control/observe.js';
import { ByteCollector } from '../http/byte-collector.js';
import type { Recording } from '../http/recording.js';
import type { ReplyHeaders } from '../http/reply.js';
import { hideDisconnect } from './disconnect.js';

type Write = (...args: unknown[]) => unknown;

/** Sets the headers that `writeHead` takes: an object, a flat list or a list of pairs. */
export function setHeaders(res: ServerResponse, headers: unknown): void {
  if (!Array.isArray(headers)) {
    for (const [name, value] of Object.entries(headers ?? {})) if (value !== undefined) res.setHeader(name, value);
    return;
  }
  const list = Array.isArray(headers[0]) ? headers.flat() : headers;
  for (let index = 0; index < list.length; index += 2) res.removeHeader(list[index]);
  for (let index = 0; index < list.length; index += 2) res.appendHeader(list[index], list[index + 1]);
}

function resetHeaders(res: ServerResponse, headers: ReplyHeaders): void {
  for (const name of res.getHeaderNames()) if (!(name in headers)) res.removeHeader(name);
  for (const name in headers) {
    const value = headers[name];
    if (value !== undefined && res.getHeader(name) !== value) res.setHeader(name, value);
  }
}

type Pretended = 'headersSent' | 'writableEnded';

const RECORDER = Symbol('recorder');

const pretence = (name: Pretended): PropertyDescriptor => ({
  configurable: true,
  get(this: { [RECORDER]: Recorder }): boolean {
    return this[RECORDER].pretends(name) || Reflect.get(Object.getPrototypeOf(this), name, this);
  },
});

/** Frameworks read these to learn whether the handler has answered. All responses share the getters, which keeps them fast. */
const PRETENCES = { headersSent: pretence('headersSent'), writableEnded: pretence('writableEnded') };

/**
 * Records what a handler writes to a Node response. Chunks go out as they come, but the last waits for the store,
 * so that a client that has its answer finds it stored. In a transaction, everything waits for the commit.
 */
export class Recorder {
  readonly #res: ServerResponse;
  readonly #recording: Recording;
  /** Set by earlier middleware, and so afresh for each replay. */
  readonly #inherited: ReplyHeaders;
  readonly #original: Record<'writeHead' | 'write' | 'end', Write>;
  readonly #showDisconnect: () => void;
  readonly #body = new ByteCollector();
  /** What has been written and not yet sent, if anything has. */
  #held: ByteCollector | undefined;
  /** Set once the handler has called `end`. */
  #ending: { chunk: Buffer; callback: unknown } | undefined;
  #head: { status: number; message: string; headers: OutgoingHttpHeaders } | undefined;
  #size = 0;
  #mode: 'recording' | 'passing' | 'muted' = 'recording';
  #isImplicitHead = false;
  #isHeadSent = false;
  #isClientGone = false;
  #freeSocket = ignore;

  constructor(res: ServerResponse, recording: Recording, inherited: ReplyHeaders) {
    this.#res = res;
    this.#recording = recording;
    this.#inherited = inherited;
    Object.defineProperties(Object.assign(res, { [RECORDER]: this }), PRETENCES);
    this.#original = {
      writeHead: this.#intercept('writeHead', (args) => this.#writeHead(args)),
      write: this.#intercept('write', (args) => this.#write(args)),
      end: this.#intercept('end', (args) => this.#end(args)),
    };
    this.#intercept('flushHeaders', () => this.#write([Buffer.alloc(0)]));
    const destroy = this.#intercept('destroy', (args) => {
      if (this.#head) recording.breakOff();
      return destroy(...args);
    });
    this.#showDisconnect = hideDisconnect(res, () => {
      this.#isClientGone = true;
      recording.onClientGone();
    });
  }

  /** Lets the handler's response go out. */
  flush(): void {
    this.#mode = 'passing';
    try {
      this.#sendHead();
      if (this.#held) this.#original.write(this.#held.bytes());
      const { chunk, callback } = this.#ending ?? {};
      if (chunk) this.#original.end(chunk.length ? chunk : undefined, callback);
    } finally {
      this.#freeSocket();
    }
    this.#showDisconnect();
  }

  /** Sends something else in place of the handler's response, or cuts the connection if it is too late for that. */
  replace(send: () => void): void {
    const res = this.#res;
    this.#mode = 'passing';
    if (this.#isHeadSent) res.destroy();
    else {
      resetHeaders(res, this.#inherited);
      res.statusMessage = '';
      // Straight to the layers outside us: those inside have seen one response already.
      const { writeHead, write, end } = res;
      Object.assign(res, this.#original);
      send();
      Object.assign(res, { writeHead, write, end });
    }
    this.#mode = 'muted';
    this.#freeSocket();
    this.#showDisconnect();
  }

  #intercept(
    name: 'writeHead' | 'write' | 'end' | 'flushHeaders' | 'destroy',
    record: (args: unknown[]) => unknown,
  ): Write {
    const res = this.#res as unknown as Record<string, Write>;
    const original = (res[name] as Write).bind(res);
    res[name] = (...args) =>
      this.#mode === 'recording' ? record(args) : this.#mode === 'passing' ? original(...args) : res;
    return original;
  }

  #writeHead([status, message, headers]: unknown[]): ServerResponse {
    const res = this.#res;
    if (this.#head) return res;
    res.statusCode = status as number;
    if (typeof message === 'string') res.statusMessage = message;
    setHeaders(res, typeof message === 'string' ? headers : (headers ?? message));
    if (this.#recording.begin(res.statusCode, res.hasHeader('retry-after'))) res.setHeader('x-should-retry', 'false');
    this.#head = { status: res.statusCode, message: res.statusMessage, headers: res.getHeaders() };
    return res;
  }

  #write(args: unknown[]): unknown {
    if (this.#ending) return false;
    const callback = typeof args.at(-1) === 'function' ? (args.pop() as () => void) : undefined;
    const chunk = this.#keep(args);
    const isLast = this.#size >= Number(this.#head?.headers['content-length']);
    if (!this.#isClientGone && !this.#recording.holdsAll && !isLast) {
      this.#sendHead();
      return this.#original.write(chunk, callback);
    }
    if (!this.#isClientGone) {
      this.#held ??= new ByteCollector();
      this.#held.add(chunk);
    }
    if (callback) process.nextTick(callback);
    return true;
  }

  #end(args: unknown[]): ServerResponse {
    if (this.#ending) return this.#res;
    this.#isImplicitHead = !this.#head;
    const callback = typeof args.at(-1) === 'function' ? args.pop() : undefined;
    const chunk = this.#keep(args[0] ? args : [Buffer.alloc(0)]);
    this.#ending = { chunk, callback };
    this.#holdSocket();
    this.#finish();
    return this.#res;
  }

  /** Express destroys the socket on an error that follows the response, which without us would have left already. */
  #holdSocket(): void {
    const { socket } = this.#res;
    if (!socket?.destroy) return;
    const { destroy } = socket;
    let held: [Error?] | undefined;
    socket.destroy = (...args) => {
      held = args;
      return socket;
    };
    this.#freeSocket = () => {
      socket.destroy = destroy;
      if (held) socket.destroy(...held);
    };
  }

  #keep([data, encoding]: unknown[]): Buffer {
    // A copy, since a writer may reuse its buffer.
    const chunk = Buffer.from(data as string, encoding as BufferEncoding);
    // Through the response, so that middleware inside us can add its headers.
    if (!this.#head) this.#res.writeHead(this.#res.statusCode);
    this.#size += chunk.length;
    if (this.#size <= this.#recording.maxBytes) this.#body.add(chunk);
    else this.#finish();
    return chunk;
  }

  #finish(): void {
    const { status, headers: all } = this.#head as { status: number; headers: OutgoingHttpHeaders };
    const headers: ReplyHeaders = {};
    for (const name in all) if (all[name] !== this.#inherited[name]) headers[name] = all[name];
    const isWhole = this.#size <= this.#recording.maxBytes;
    this.#recording.finish({ status, headers, body: isWhole ? this.#body.bytes() : undefined });
  }

  /** Node would have refused changes made after the head, so they are undone. */
  #sendHead(): void {
    const res = this.#res;
    const head = this.#head;
    if (this.#isHeadSent || !head) return;
    this.#isHeadSent = true;
    resetHeaders(res, head.headers);
    res.statusCode = head.status;
    res.statusMessage = head.message;
    // Left to `end`, the head gets a Content-Length, as it would without us.
    if (!this.#isImplicitHead) this.#original.writeHead(head.status);
  }

  /** Whether the handler has done what the response's `name` tells of, although Node has not yet been told. */
  pretends(name: Pretended): boolean {
    if (this.#mode !== 'recording') return false;
    return name === 'writableEnded' ? !!this.#ending : !!this.#head && !this.#isHeadSent;
  }
}
