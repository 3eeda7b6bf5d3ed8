import type { InterceptingListener, InterceptorOptions, Metadata, NextCall, StatusObject } from '@grpc/grpc-js';
import { type Classification, type Fields, NOT_SENT, PERMANENT } from '../../classify/verdict.js';
import { wallTime } from '../../control/system.js';
import type { Attempt } from '../../engine/attempt.js';
import { Call } from '../../engine/call.js';
import type { Guard } from '../../engine/guard.js';
import type { Settings } from '../../engine/options.js';
import { keyFor } from '../../http/key.js';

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
  readonly inner: InnerCall;
}

/** One unary RPC. An attempt gives the response message, or throws its status. */
export class UnaryCall extends Call {
  readonly #request: Request;
  readonly #replies = new WeakMap<Attempt, Reply>();
  readonly #open = new Set<InnerCall>();

  constructor(settings: Settings, guard: Guard, request: Request, isDeclared: boolean) {
    const { metadata, options } = request;
    const headers = { get: (name: string) => metadata.get(name)[0], set: metadata.set.bind(metadata) };
    const [, key] = keyFor(settings, { method: '', headers });
    super(settings, undefined, guard);
    this.#request = request;
    this.endpoint = options.method_definition.path;
    this.innerEffect = this.ownKey = key;
    this.isIdempotent = settings.idempotent ?? (isDeclared || !!key);
    this.isWrite = !!key;
  }

  /** That of the attempt which decided the call. */
  get reply(): Reply | undefined {
    return this.last && this.#replies.get(this.last);
  }

  cancel(reason: unknown): void {
    this.onAbort({ reason });
    for (const inner of this.#open) inner.cancelWithStatus(CANCELLED, 'Cancelled on client');
  }

  override invoke(attempt: Attempt): Promise<unknown> {
    const { options, nextCall, sent } = this.#request;
    const metadata = this.#request.metadata.clone();
    if (attempt.ordinal > 1) metadata.set('grpc-previous-rpc-attempts', `${attempt.ordinal - 1}`);
    const limitMs = Math.min(this.nextTimeoutMs(), this.timeLeft());
    let inner: InnerCall;
    try {
      inner = nextCall(
        limitMs < Infinity ? Object.assign({}, options, { deadline: wallTime() + Math.ceil(limitMs) }) : options,
      );
    } catch (error) {
      // The client has been closed.
      attempt.verdict = NOT_SENT;
      throw this.last?.threw ? this.last.result : error;
    }
    const reply: Reply = { inner };
    this.#replies.set(attempt, reply);
    this.#open.add(inner);
    // The engine needs only `abort`.
    attempt.controller = {
      abort: () => inner.cancelWithStatus(CANCELLED, 'The attempt was dropped'),
      signal: {},
    } as AbortController;

    return new Promise((resolve, reject) => {
      let message: unknown;
      const listener: InterceptingListener = {
        onReceiveMetadata: (headers) => {
          reply.headers = headers;
          // gRPC's own rule: once the server has sent headers, the call is committed.
          this.isSingleUse = true;
          if (this.#open.size === 1) this.#request.onHeaders(headers);
        },
        onReceiveMessage(received) {
          message = received;
        },
        onReceiveStatus: (status) => {
          this.#open.delete(inner);
          reply.status = status;
          if (status.code) reject(Object.assign(new Error(`${status.code}: ${status.details}`), status));
          else resolve(message);
        },
      };
      inner.start(metadata, listener);
      inner.sendMessageWithContext(...sent);
      inner.halfClose();
    });
  }

  override verdictOn(failure: unknown): Classification {
    const { details, metadata } = (failure ?? {}) as Fields;
    // It shares RESOURCE_EXHAUSTED with a rate limit.
    if (/message.* larger than/.test(details)) return PERMANENT;
    const verdict = super.verdictOn(failure);
    // gRPC reads a pushback that is not a whole number as "stop".
    const [pushback = '0'] = metadata?.get?.('grpc-retry-pushback-ms') ?? [];
    return verdict.kind === 'transient' && !/^\d+$/.test(pushback) ? { ...verdict, kind: 'already-retried' } : verdict;
  }
}
