import { fail } from '../../control/check.js';
import { uuid } from '../../control/system.js';
import { sha256 } from '../digest.js';
import { IdempotencyError, isIdempotencyError } from '../errors.js';
import { qualify } from '../identity.js';
import { checkedAnswer, type Run } from '../job.js';
import { readRecord } from '../key-record.js';
import type { IdempotencyContext } from '../options.js';
import { type IdempotencyControls, Protocol } from '../protocol.js';
import type { Awaitable } from '../store.js';
import { ambiguityOf, parseKey } from './key-header.js';
import { type HttpSettings, httpSettings, type IdempotentOptions } from './options.js';
import { fingerprintOf, type RequestBody } from './payload/fingerprint.js';
import { HandlerRecording, type Recording } from './recording.js';
import { problemOf, type Reply, replayOf, resultOfResponse } from './reply.js';

/** One request, as a framework's adapter presents it. */
export interface Exchange<Req> {
  readonly request: Req;
  readonly method: string;
  /** The path and the query. */
  readonly target: string;
  /** The value of the key's header. */
  readonly key: string | undefined;
  readonly contentType: string | undefined;
  readBody(): Awaitable<RequestBody>;
  /** Starts the handler, and tells `recording` how it goes, while holding back the end of its response. */
  runHandler(recording: Recording): void;
}

/** The `scope` option of the middleware that made a context. */
const SCOPE = Symbol('scope');

/** The protocol over HTTP, for every framework. */
export interface Gate<Req> {
  /** The options that an adapter needs. `header` is in lower case. */
  readonly options: { readonly header: string; readonly maxBodyBytes: number };
  /** What the adapter's middleware should offer its user. */
  readonly controls: IdempotencyControls<Response>;
  /** Whether the request is ours to handle. `earlier` is the context that another `idempotent` gave it. */
  covers(method: string | undefined, key: unknown, earlier?: IdempotencyContext): boolean;
  /** Throws an `IdempotencyError` if a body of this size is too large. */
  checkSize(bytes: number): void;
  /** Gives the reply to send, or `undefined` if the handler ran and its own response may now go out. */
  handle(exchange: Exchange<Req>): Promise<Reply | undefined>;
  /** The reply to one of our errors. Any other is thrown again, for the framework to answer. */
  refuse(error: unknown): Reply;
  /** Passes a failure that the client is not given in full to the user's `onError`. */
  report(error: unknown): void;
}

/** Checks the options of `idempotent`, and makes what its requests share. */
export const createGate = <Req>(options: IdempotentOptions<Req, unknown>): Gate<Req> => new ProtocolGate(options);

class ProtocolGate<Req> implements Gate<Req> {
  readonly options: HttpSettings<Req>;
  readonly controls: IdempotencyControls<Response>;
  readonly #protocol: Protocol;

  constructor(options: IdempotentOptions<Req, unknown>) {
    this.options = httpSettings(options);
    this.#protocol = new Protocol(this.options, 'http');
    this.controls = this.#protocol.controls((answer) => checkedAnswer(answer, resultOfResponse));
    if (this.options.transact) this.#protocol.checkTransactions();
  }

  report(error: unknown): void {
    this.#protocol.access.report(error);
  }

  covers(method: string | undefined, key: unknown, earlier?: IdempotencyContext): boolean {
    const { required, transact, scope } = this.options;
    // The outer one decides what is replayed, so the inner one's scope would silently count for nothing.
    if (earlier && (Reflect.get(earlier, SCOPE) !== scope || (transact && !earlier.tx))) {
      fail('a request is behind two idempotent() with different scope or transact options: mount only one');
    }
    return !earlier && (method === 'POST' || method === 'PATCH') && (key !== undefined || required || transact);
  }

  checkSize(bytes: number): void {
    const { maxBodyBytes } = this.options;
    if (bytes > maxBodyBytes) throw new IdempotencyError('body-too-large', `the limit is ${maxBodyBytes} bytes`);
  }

  refuse(error: unknown, key?: string): Reply {
    if (!isIdempotencyError(error)) throw error;
    this.#protocol.noteRefusal(key, error);
    // The client is not shown the cause, and a store's failure has been reported already.
    if (error.cause && error.code !== 'store-unavailable') this.report(error);
    return problemOf(error);
  }

  async handle(exchange: Exchange<Req>): Promise<Reply | undefined> {
    const { request, key, method, target, contentType = '' } = exchange;
    const { scope, required, transact, recover, header, store } = this.options;
    const { access, activity } = this.#protocol;
    const endActivity = activity.begin();
    let id: string | undefined;
    try {
      if (key === undefined && required) throw new IdempotencyError('key-missing', `send the ${header} header`);
      // A request without a key still needs its transaction, and gets a key that no other has.
      const name =
        key === undefined ? uuid() : qualify(parseKey(key), scope === 'single-tenant' ? scope : await scope(request));
      const derivedKey = sha256(name);
      id = derivedKey;
      // A record that is stored under such a key is still answered from.
      const ambiguity = key && ambiguityOf(key);
      if (ambiguity && !(await readRecord(access, store, id))) throw new IdempotencyError('key-invalid', ambiguity);

      const answer = await this.#protocol.execute({
        id,
        fingerprint:
          key === undefined ? id : fingerprintOf(name, method, target, contentType, await exchange.readBody()),
        inTransaction: transact,
        mayDecline: true,
        perform: (run: Run) => {
          Reflect.set(run.context, SCOPE, scope);
          const recording = new HandlerRecording(this.options, access, run, endActivity);
          exchange.runHandler(recording);
          return recording.completion;
        },
        recover: recover && (async () => checkedAnswer(await recover({ key: derivedKey, request }), resultOfResponse)),
      });
      return answer === 'ran' ? undefined : replayOf(answer);
    } catch (error) {
      return this.refuse(error, id);
    } finally {
      endActivity();
    }
  }
}
