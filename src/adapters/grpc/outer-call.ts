import type { EventEmitter } from 'node:events';
import type { InterceptingListener, InterceptorOptions, Metadata, NextCall, StatusObject } from '@grpc/grpc-js';
import { explain, type Fields } from '../../extend/client.js';
import { CANCELLED, type InnerCall, type Reply, type Request, type UnaryTransport } from './unary-transport.js';

/** Gives a request's transport, and the function that runs it. */
export type PrepareCall = (request: Request) => { transport: UnaryTransport; run(): Promise<unknown> };

const OK = 0;
const INTERNAL = 13;
/** DEADLINE_EXCEEDED, RESOURCE_EXHAUSTED and UNAVAILABLE. */
const STATUS_OF_OURS: Record<string, number> = {
  SECONDWIND_TIMEOUT: 4,
  SECONDWIND_DEADLINE: 4,
  SECONDWIND_OVERLOAD: 8,
  SECONDWIND_CIRCUIT_OPEN: 14,
};
const PROPAGATE_CANCELLATION = 8;

/**
 * Makes every attempt send the bytes that the message has now, since its caller may go on to change it. grpc-js makes a
 * definition for each call. The returned function serialises it if no attempt has yet.
 */
function pinBytes(definition: InterceptorOptions['method_definition'], message: unknown): () => void {
  const { requestSerialize } = definition;
  let bytes: Buffer | undefined;
  definition.requestSerialize = (sent) => {
    if (sent !== message) return requestSerialize(sent);
    bytes ??= requestSerialize(sent);
    return bytes;
  };
  return () => {
    try {
      definition.requestSerialize(message);
    } catch {
      // The attempt reports it, as grpc-js does.
    }
  };
}

/** What the client talks to. It gathers the request, runs it, and plays back the attempt that decided it. */
export class OuterCall implements InnerCall {
  readonly #options: InterceptorOptions;
  readonly #nextCall: NextCall;
  readonly #prepareCall: PrepareCall;
  #metadata!: Metadata;
  #listener: Partial<InterceptingListener> | undefined;
  #sent!: Request['sent'];
  #transport: UnaryTransport | undefined;
  /** That of the attempt which decided the call. */
  #reply: Reply | undefined;
  #hasHeaders = false;

  constructor(options: InterceptorOptions, nextCall: NextCall, prepareCall: PrepareCall) {
    this.#options = options;
    this.#nextCall = nextCall;
    this.#prepareCall = prepareCall;
  }

  start(metadata: Metadata, listener: Partial<InterceptingListener> = {}): void {
    this.#metadata = metadata.clone();
    this.#listener = listener;
  }

  sendMessageWithContext(...sent: Request['sent']): void {
    this.#sent = sent;
  }

  sendMessage(message: unknown): void {
    this.#sent = [{}, message];
  }

  async halfClose(): Promise<void> {
    const { propagate_flags: flags = PROPAGATE_CANCELLATION } = this.#options;
    const parent: EventEmitter | undefined = this.#options.parent;
    const onCancelled = (): void => this.cancelWithStatus(CANCELLED, 'Cancelled by parent call');
    const onHeaders = (headers: Metadata): void => {
      this.#hasHeaders = true;
      this.#listener?.onReceiveMetadata?.(headers);
    };
    if (!this.#listener) return;
    if (flags & PROPAGATE_CANCELLATION) parent?.on('cancelled', onCancelled);
    try {
      const request = {
        options: this.#options,
        nextCall: this.#nextCall,
        metadata: this.#metadata,
        sent: this.#sent,
        onHeaders,
      };
      const { transport, run } = this.#prepareCall(request);
      this.#transport = transport;
      const pin = pinBytes(this.#options.method_definition, this.#sent[1]);
      const running = run();
      pin();
      const message = await running;
      this.#reply = transport.replyWith(message);
      const status = this.#reply?.status;
      this.#end(status?.code === OK ? status : { code: OK, details: 'OK' }, message);
    } catch (error) {
      const { code, details, message, metadata } = (error ?? {}) as Fields;
      this.#reply = this.#transport?.replyWith(error);
      const own =
        this.#transport?.wasAborted || explain(error)?.reason === 'aborted'
          ? CANCELLED
          : (STATUS_OF_OURS[code] ?? INTERNAL);
      const status =
        metadata && typeof code === 'number'
          ? { code, details, metadata }
          : { code: own, details: `${message ?? error}` };
      // grpc-js copies a status's fields to the error that it makes.
      this.#end({ ...status, cause: error });
    } finally {
      parent?.off('cancelled', onCancelled);
    }
  }

  cancelWithStatus(code: number, details: string): void {
    if (!this.#listener) return;
    const status = { code, details };
    this.#transport?.cancel(Object.assign(new Error(details), { name: 'AbortError' }));
    this.#end(status);
  }

  startRead(): void {}

  getPeer(): string {
    return (this.#reply ?? this.#transport?.replyWith())?.inner.getPeer() ?? 'unknown';
  }

  getAuthContext(): ReturnType<InnerCall['getAuthContext']> {
    return (this.#reply ?? this.#transport?.replyWith())?.inner.getAuthContext() ?? null;
  }

  /** In a tick of its own, as grpc-js does it, so that what a callback throws is not taken for the call's failure. */
  #end(status: Partial<StatusObject> & { cause?: unknown }, message: unknown = null): void {
    const listener = this.#listener;
    const headers = this.#reply?.headers;
    this.#listener = undefined;
    if (!listener) return;
    process.nextTick(() => {
      if (headers && !this.#hasHeaders) listener.onReceiveMetadata?.(headers);
      listener.onReceiveMessage?.(message);
      const metadata = status.metadata ?? new (this.#metadata.constructor as typeof Metadata)();
      listener.onReceiveStatus?.({ ...status, metadata } as StatusObject);
    });
  }
}
