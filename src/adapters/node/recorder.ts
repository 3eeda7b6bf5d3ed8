import { Buffer } from 'node:buffer';
import type { OutgoingHttpHeaders, ServerResponse } from 'node:http';
import { ignore } from '../../engine/events.js';
import { IdempotencyError } from '../../idempotency/errors.js';
import type { Gate, Recording } from '../../idempotency/http/gate.js';
import type { Reply, ReplyHeaders } from '../../idempotency/http/reply.js';
import { hideDisconnect } from './disconnect.js';

/** A handler whose client has left may have stopped without a word. Its lease is renewed for so many leases more. */
const LEASES_AFTER_DISCONNECT = 10;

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
  for (const [name, value] of Object.entries(headers)) {
    if (value !== undefined && res.getHeader(name) !== value) res.setHeader(name, value);
  }
}

/**
 * Records what a handler writes to a Node response. Chunks go out as they come, but the last waits for the store,
 * so that a client that has its answer finds it stored. In a transaction, everything waits for the commit.
 */
export class Recorder {
  /** Settles when the handler has ended its response, or has written more than can be kept. */
  readonly reply: Promise<Reply>;
  readonly #res: ServerResponse;
  readonly #gate: Gate<never>;
  readonly #recording: Recording;
  /** Set by earlier middleware, and so afresh for each replay. */
  readonly #inherited: ReplyHeaders;
  readonly #original: Record<'writeHead' | 'write' | 'end', Write>;
  readonly #showDisconnect: () => void;
  readonly #chunks: Buffer[] = [];
  readonly #held: (() => unknown)[] = [];
  #head: { status: number; message: string; headers: OutgoingHttpHeaders } | undefined;
  #size = 0;
  #mode: 'recording' | 'passing' | 'muted' = 'recording';
  #isImplicitHead = false;
  #isHeadSent = false;
  #isEnded = false;
  #isClientGone = false;
  #cancelTimer = ignore;
  #freeSocket = ignore;
  #resolve: (reply: Reply) => void = ignore;
  #reject: (error: unknown) => void = ignore;

  constructor(res: ServerResponse, gate: Gate<never>, recording: Recording, inherited: ReplyHeaders) {
    this.#res = res;
    this.#gate = gate;
    this.#recording = recording;
    this.#inherited = inherited;
    this.reply = new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
    this.#original = {
      writeHead: this.#intercept('writeHead', (args) => this.#writeHead(args)),
      write: this.#intercept('write', (args) => this.#write(args)),
      end: this.#intercept('end', (args) => this.#end(args)),
    };
    this.#intercept('flushHeaders', () => this.#write([Buffer.alloc(0)]));
    const destroy = this.#intercept('destroy', (args) => {
      if (this.#head) this.breakOff();
      return destroy(...args);
    });
    this.#showDisconnect = hideDisconnect(res, () => this.#onDisconnect());
  }

  /** The handler will never finish its response. */
  breakOff(): void {
    this.#reject(new IdempotencyError('outcome-unknown'));
  }

  /** Lets the handler's response go out. */
  flush(): void {
    this.#stop();
    try {
      for (const send of this.#held) send();
    } finally {
      this.#freeSocket();
    }
    this.#showDisconnect();
  }

  /** Sends something else in place of the handler's response, or cuts the connection if it is too late for that. */
  replace(send: () => void): void {
    const res = this.#res;
    this.#stop();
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
    if (this.#recording.mustMark(res.statusCode)) res.setHeader('x-should-retry', 'false');
    this.#head = { status: res.statusCode, message: res.statusMessage, headers: res.getHeaders() };
    this.#pretend('headersSent');
    return res;
  }

  #write(args: unknown[]): unknown {
    if (this.#isEnded) return false;
    const callback = typeof args.at(-1) === 'function' ? (args.pop() as () => void) : undefined;
    const chunk = this.#keep(args);
    const isLast = this.#size >= Number(this.#head?.headers['content-length']);
    if (!this.#isClientGone && !this.#gate.options.transact && !isLast) {
      this.#sendHead();
      return this.#original.write(chunk, callback);
    }
    if (!this.#isClientGone) this.#hold(() => this.#original.write(chunk));
    if (callback) process.nextTick(callback);
    return true;
  }

  #end(args: unknown[]): ServerResponse {
    if (this.#isEnded) return this.#res;
    this.#isImplicitHead = !this.#head;
    const callback = typeof args.at(-1) === 'function' ? args.pop() : undefined;
    const chunk = this.#keep(args[0] ? args : [Buffer.alloc(0)]);
    this.#isEnded = true;
    this.#pretend('writableEnded');
    this.#hold(() => this.#original.end(chunk.length ? chunk : undefined, callback));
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
    if (this.#size <= this.#gate.maxRecordedBytes) this.#chunks.push(chunk);
    else if (!this.#gate.options.transact) this.#finish();
    else this.#reject(new IdempotencyError('handler-failed', 'its response is too large to hold until the commit'));
    return chunk;
  }

  #finish(): void {
    const { status, headers: all } = this.#head as { status: number; headers: OutgoingHttpHeaders };
    const headers: ReplyHeaders = {};
    for (const name in all) if (all[name] !== this.#inherited[name]) headers[name] = all[name];
    const isWhole = this.#size <= this.#gate.maxRecordedBytes;
    this.#resolve({ status, headers, body: isWhole ? Buffer.concat(this.#chunks) : undefined });
  }

  #hold(send: () => unknown): void {
    this.#held.push(() => {
      this.#sendHead();
      send();
    });
  }

  /** Node would have refused changes made after the head, so they are undone. */
  #sendHead(): void {
    const res = this.#res;
    const head = this.#head;
    if (this.#isHeadSent || !head) return;
    this.#isHeadSent = true;
    Reflect.deleteProperty(res, 'headersSent');
    resetHeaders(res, head.headers);
    res.statusCode = head.status;
    res.statusMessage = head.message;
    // Left to `end`, the head gets a Content-Length, as it would without us.
    if (!this.#isImplicitHead) this.#original.writeHead(head.status);
  }

  /** Frameworks read these to learn whether the handler has answered. */
  #pretend(name: 'headersSent' | 'writableEnded'): void {
    Object.defineProperty(this.#res, name, { value: true, configurable: true });
  }

  #stop(): void {
    this.#mode = 'passing';
    this.#cancelTimer();
    if (!this.#isHeadSent) Reflect.deleteProperty(this.#res, 'headersSent');
    Reflect.deleteProperty(this.#res, 'writableEnded');
  }

  #onDisconnect(): void {
    const { leaseMs, transact } = this.#gate.options;
    const clock = this.#gate.protocol.access.upkeepClock;
    this.#isClientGone = true;
    this.#cancelTimer = clock.setTimer(() => {
      // An endless stream, or a transaction that holds a connection, gets no longer than this.
      if (this.#head || transact) this.breakOff();
      else this.#cancelTimer = clock.setTimer(this.#recording.stopRenewing, leaseMs * (LEASES_AFTER_DISCONNECT - 1));
    }, leaseMs);
  }
}
