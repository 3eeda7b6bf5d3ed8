import { fail } from '../../control/check.js';
import { uuid } from '../../control/system.js';
import { IdempotencyError } from '../errors.js';
import { qualify } from '../identity.js';
import type { IdempotencyContext } from '../options.js';
import { Protocol, recovered } from '../protocol.js';
import type { Awaitable } from '../store.js';
import { payloadOf, type RequestBody } from './fingerprint.js';
import { type HttpSettings, httpSettings, type IdempotentOptions } from './options.js';
import { isFinalFailure, problemOf, type Reply, replayOf, toResult } from './reply.js';

/** What the protocol tells whoever records a handler's response. */
export interface Recording {
  readonly context: IdempotencyContext;
  /** Whether a response with this status must tell clients not to retry. */
  mustMark(status: number): boolean;
  stopRenewing(): void;
}

/** One request, as a framework's adapter presents it. */
export interface Exchange<Req> {
  readonly request: Req;
  readonly method: string;
  /** The path and the query. */
  readonly target: string;
  readonly key: string | undefined;
  readonly contentType: string | undefined;
  readBody(): Awaitable<RequestBody>;
  /** Runs the handler, and gives its response while holding back the end of it. Rejects if the response breaks off. */
  record(recording: Recording): Promise<Reply>;
}

/** A transaction holds back a response up to this many times the size that can be stored. */
const HELD_SIZES = 16;

const scopeOf = new WeakMap<IdempotencyContext, unknown>();

/** The draft standard quotes a key, and Stripe does not. */
function parseKey(header: string): string {
  const key = header.trim();
  const quoted = /^"((?:[^"\\]|\\["\\])*)"$/.exec(key)?.[1];
  if (key[0] === '"' && quoted === undefined) throw new IdempotencyError('key-invalid', 'its quotes do not match');
  return quoted?.replace(/\\(.)/g, '$1') ?? key;
}

async function replyFrom(response: Response): Promise<Reply> {
  if (typeof response?.arrayBuffer !== 'function')
    fail("recover's value must be a Response, such as Response.json(receipt)");
  return {
    status: response.status,
    headers: Object.fromEntries(response.headers),
    body: new Uint8Array(await response.arrayBuffer()),
  };
}

/** The protocol over HTTP, for every framework. */
export class Gate<Req> {
  readonly options: HttpSettings<Req>;
  readonly protocol: Protocol;
  /** How much of a response a recorder keeps in memory. */
  readonly maxRecordedBytes: number;

  constructor(options: IdempotentOptions<Req, unknown>) {
    this.options = httpSettings(options);
    this.protocol = new Protocol(this.options);
    this.maxRecordedBytes = this.options.maxResultBytes * (this.options.transact ? HELD_SIZES : 1);
    if (this.options.transact) this.protocol.checkTransactions();
  }

  /** Whether the request is ours to handle. `earlier` is the context that another `idempotent` gave it. */
  covers(method: string | undefined, key: unknown, earlier?: IdempotencyContext): boolean {
    const { required, transact, scope } = this.options;
    // The outer one decides what is replayed, so the inner one's scope would silently count for nothing.
    if (earlier && (scopeOf.get(earlier) !== scope || (transact && !earlier.tx))) {
      fail('a request is behind two idempotent() with different scope or transact options: mount only one');
    }
    return !earlier && (method === 'POST' || method === 'PATCH') && (key !== undefined || required || transact);
  }

  checkSize(bytes: number): void {
    const { maxBodyBytes } = this.options;
    if (bytes > maxBodyBytes) throw new IdempotencyError('body-too-large', `the limit is ${maxBodyBytes} bytes`);
  }

  /** Gives the reply to send, or `undefined` if the handler ran and its own response may now go out. */
  async handle(exchange: Exchange<Req>): Promise<Reply | undefined> {
    const { request, key } = exchange;
    const { scope, required, transact, recover, maxResultBytes } = this.options;
    let own: Reply | undefined;
    try {
      if (key === undefined && required)
        throw new IdempotencyError('key-missing', `send the ${this.options.header} header`);
      // A request without a key still needs its transaction, and gets a key that no other has.
      const name =
        key === undefined ? uuid() : qualify(parseKey(key), scope === 'single-tenant' ? scope : await scope(request));
      const stored = await this.protocol.execute({
        name,
        payload:
          key === undefined
            ? ''
            : payloadOf(exchange.method, exchange.target, exchange.contentType ?? '', await exchange.readBody()),
        inTransaction: transact,
        async perform({ key: derivedKey, release, tx }, stopRenewing) {
          let isReleased = false;
          const context: IdempotencyContext = {
            key: derivedKey,
            tx,
            release() {
              isReleased = true;
              release();
            },
          };
          scopeOf.set(context, scope);
          const isRolledBack = (status: number): boolean => transact && status >= 500;
          const mustMark = (status: number): boolean => isFinalFailure(status) && !isReleased && !isRolledBack(status);
          own = await exchange.record({ context, mustMark, stopRenewing });
          if (isRolledBack(own.status)) release();
          return toResult((own.body?.length ?? 0) > maxResultBytes ? { ...own, body: undefined } : own);
        },
        recover:
          recover &&
          (async (key) =>
            recovered(await recover({ key, request }), async (found) => toResult(await replyFrom(found)))),
      });
      return stored === undefined ? undefined : replayOf(stored);
    } catch (error) {
      if (!(error instanceof IdempotencyError)) throw error;
      // A handler that turned a failed query into a 4xx left a transaction that can only roll back. Its answer stands.
      const isAbortedByHandler = (error.cause as { code?: string } | undefined)?.code === '25P02';
      return own && own.status >= 400 && (isAbortedByHandler || own.status >= 500) ? undefined : problemOf(error);
    }
  }
}
