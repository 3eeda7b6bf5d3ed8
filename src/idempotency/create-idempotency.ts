import { Buffer } from 'node:buffer';
import type { Fields } from '../classify/verdict.js';
import { aFunction, anObject, check, fail, isObject } from '../control/check.js';
import type { Reconciliation } from '../engine/options.js';
import { decode, encode } from './encode.js';
import { damaged, IdempotencyError, withVerdict } from './errors.js';
import { qualify, type Scope } from './identity.js';
import { type IdempotencyContext, type ProtocolOptions, protocolSettings } from './options.js';
import { Protocol, recovered } from './protocol.js';

/** Identifies one piece of work. */
export interface KeyedCall<Payload = unknown> {
  /** Up to 255 characters, such as a message's id. */
  key: string;
  /** Whose key it is. Use a constant, such as the queue's name, if there is one tenant. */
  scope: Scope;
  /** The same key with another payload is refused. The order of an object's keys does not matter. Default none. */
  payload?: Payload;
}

/** Options of `createIdempotency`. */
export interface IdempotencyOptions<Tx = unknown, Payload = unknown> extends ProtocolOptions<Tx> {
  /** Finds out, after a crash, whether the work was done. `key` is the derived key that the crashed run had. */
  recover?: (crash: {
    key: string;
    call: KeyedCall<Payload>;
  }) => Reconciliation<unknown> | PromiseLike<Reconciliation<unknown>>;
}

/** Runs work once for each key. */
export interface Idempotency<Tx = unknown, Payload = unknown> {
  /** Runs `fn`, or gives the result or throws the error that it gave for this key before. */
  run<T>(call: KeyedCall<Payload>, fn: (context: IdempotencyContext<undefined>) => T | PromiseLike<T>): Promise<T>;
  /** As `run`, but `fn`'s queries on `tx` and the record commit together. A crash or a throw leaves neither. */
  transact<T>(call: KeyedCall<Payload>, fn: (context: IdempotencyContext<Tx>) => T | PromiseLike<T>): Promise<T>;
}

// A stored result begins with its kind.
const VALUE = 'v';
const THROWN = 'e';
const NOT_KEPT = 'x';

/** Only these fields of an error are stored. Others, such as an HTTP client's request, may hold credentials. */
const ERROR_FIELDS = ['name', 'message', 'code', 'status', 'statusCode'];

function errorFields(error: unknown): Fields {
  if (!isObject(error)) return { message: String(error) };
  return Object.fromEntries(
    ERROR_FIELDS.flatMap((name) => (/string|number/.test(typeof error[name]) ? [[name, error[name]]] : [])),
  );
}

function replay(result: string): unknown {
  const text = result.slice(1);
  if (result[0] === NOT_KEPT) throw new IdempotencyError('result-not-stored', text);
  let stored: unknown;
  try {
    stored = decode(text);
  } catch (cause) {
    throw damaged(cause);
  }
  if (result[0] === VALUE) return stored;
  if (result[0] !== THROWN) throw damaged();
  throw withVerdict(Object.assign(new Error(), stored, { replayed: true }), {
    kind: 'permanent',
    mayHaveApplied: true,
  });
}

/** Makes a runner that does each keyed piece of work once. It knows nothing of HTTP. */
// biome-ignore lint/suspicious/noExplicitAny: `recover` sees the payloads of all calls
export function createIdempotency<Tx = unknown, Payload = any>(
  options: IdempotencyOptions<Tx, Payload>,
): Idempotency<Tx, Payload> {
  const settings = protocolSettings<IdempotencyOptions<Tx, Payload>>(options, {}, { recover: aFunction });
  const { recover, maxResultBytes } = settings;
  const protocol = new Protocol(settings);

  function toResult(kind: string, value: unknown): string {
    try {
      const text = encode(value, false);
      // A character is at most three bytes.
      if (text.length * 3 > maxResultBytes && Buffer.byteLength(text) > maxResultBytes)
        fail('it exceeds maxResultBytes');
      return kind + text;
    } catch (cause) {
      protocol.access.tell(new IdempotencyError('result-not-stored', undefined, { cause }));
      return `${NOT_KEPT}it was too large, or could not be encoded`;
    }
  }

  async function run<T>(
    call: KeyedCall<Payload>,
    fn: (context: never) => T | PromiseLike<T>,
    inTransaction: boolean,
  ): Promise<T> {
    check('the call', call, anObject);
    check('the function', fn, aFunction);
    for (const name in call) {
      if (name !== 'key' && name !== 'scope' && name !== 'payload')
        fail(`unknown field ${name}: use key, scope and payload`);
    }
    if (inTransaction) protocol.checkTransactions();
    let value: T | undefined;
    let thrown: { error: unknown } | undefined;
    const stored = await protocol.execute({
      name: qualify(call.key, call.scope),
      payload: encode(call.payload, true),
      inTransaction,
      async perform(context) {
        try {
          value = await fn(context as never);
        } catch (error) {
          if (inTransaction) throw error;
          thrown = { error };
        }
        return thrown ? toResult(THROWN, errorFields(thrown.error)) : toResult(VALUE, value);
      },
      recover: recover && (async (key) => recovered(await recover({ key, call }), (found) => toResult(VALUE, found))),
    });
    if (thrown) throw thrown.error;
    return (stored === undefined ? value : replay(stored)) as T;
  }

  return { run: (call, fn) => run(call, fn, false), transact: (call, fn) => run(call, fn, true) };
}
