import type { InterceptingListener, InterceptorOptions, Metadata, NextCall, StatusObject } from '@grpc/grpc-js';
import {
  type Attempt,
  type Classification,
  classify,
  type Fields,
  keyFor,
  NotSent,
  PERMANENT,
  type Safety,
  type Settings,
  type Transport,
  wallTime,
} from '../../extend/client.js';

export type InnerCall = ReturnType<NextCall>;

export const CANCELLED = 1;

/** What the client has handed over by the time that it half-closes. */
export interface Request {
  readonly options: InterceptorOptions;
  readonly nextCall: NextCall;
  readonly metadata: Metadata;
  /** Hears headers at once, unless a hedge may yet win. */
  readonly onHeaders: (headers: Metadata) => void;
  readonly sent: Parameters<InnerCall['sendMessageWithContext']>;
}

/** What an attempt received beside its message. */
export interface Reply {
  headers?: Metadata;
  status?: StatusObject;
  /** The message, or the error that was made of the status. */
  result?: unknown;
  readonly inner: InnerCall;
}

/** One unary RPC. An attempt gives the response message, or throws its status. */
export class UnaryTransport implements Transport {
  readonly safety: Safety;
  readonly endpoint: string;
  readonly #settings: Settings;
  readonly #request: Request;
  /** The latest attempt's, and those of the hedges that were sent beside it. */
  #replies: Reply[] = [];
  #abort: ((reason: unknown) => void) | undefined;
  #hasHeaders = false;

  constructor(request: Request, settings: Settings, isDeclared: boolean) {
    const { metadata, options } = request;
    const headers = { get: (name: string) => metadata.get(name)[0], set: metadata.set.bind(metadata) };
    const { key } = keyFor(settings, { method: '', headers });
    this.safety = { isIdempotent: settings.idempotent ?? (isDeclared || !!key), isWrite: !!key, key };
    this.endpoint = options.method_definition.path;
    this.#request = request;
    this.#settings = settings;
  }

  get wasAborted(): boolean {
    return !!(this.#settings.signal?.aborted || this.#settings.policySignal?.aborted);
  }

  /** The reply that gave this message or error, or else the latest. */
  replyWith(result?: unknown): Reply | undefined {
    return this.#replies.find((reply) => reply.status && reply.result === result) ?? this.#replies.at(-1);
  }

  onStart(abort: (reason: unknown) => void): void {
    this.#abort = abort;
  }

  cancel(reason: unknown): void {
    this.#abort?.(reason);
  }

  /** gRPC's own rule: once the server has sent headers, the call is committed. */
  isSpent(): boolean {
    return this.#hasHeaders;
  }

  send(attempt: Attempt): Promise<unknown> {
    const { options, nextCall, sent } = this.#request;
    const metadata = this.#request.metadata.clone();
    if (attempt.number > 1) metadata.set('grpc-previous-rpc-attempts', `${attempt.number - 1}`);
    const limitMs = Math.min(attempt.timeoutMs, attempt.remainingMs);
    let inner: InnerCall;
    try {
      inner = nextCall(
        limitMs < Infinity ? Object.assign({}, options, { deadline: wallTime() + Math.ceil(limitMs) }) : options,
      );
    } catch (error) {
      // The client has been closed.
      throw new NotSent(attempt.previous?.error ?? error);
    }
    const reply: Reply = { inner };
    const openReplies = (): Reply[] => this.#replies.filter(({ status }) => !status);
    this.#replies = openReplies().length ? [...this.#replies, reply] : [reply];
    attempt.onCancel(() => inner.cancelWithStatus(CANCELLED, 'The attempt was dropped'));

    return new Promise((resolve, reject) => {
      const listener: InterceptingListener = {
        onReceiveMetadata: (headers) => {
          reply.headers = headers;
          this.#hasHeaders = true;
          if (openReplies().length === 1) this.#request.onHeaders(headers);
        },
        onReceiveMessage(message) {
          reply.result = message;
        },
        onReceiveStatus(status) {
          reply.status = status;
          if (!status.code) return resolve(reply.result);
          reply.result = Object.assign(new Error(`${status.code}: ${status.details}`), status);
          reject(reply.result);
        },
      };
      inner.start(metadata, listener);
      inner.sendMessageWithContext(...sent);
      inner.halfClose();
    });
  }

  classify(failure: unknown): Classification {
    const { details, metadata } = (failure ?? {}) as Fields;
    // It shares RESOURCE_EXHAUSTED with a rate limit.
    if (/message.* larger than/.test(details)) return PERMANENT;
    const verdict = classify(failure);
    // gRPC reads a pushback that is not a whole number as "stop".
    const [pushback = '0'] = metadata?.get?.('grpc-retry-pushback-ms') ?? [];
    return verdict.kind === 'transient' && !/^\d+$/.test(pushback) ? { ...verdict, kind: 'already-retried' } : verdict;
  }
}
