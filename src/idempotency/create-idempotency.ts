import { classifyWith } from '../classify/classify.js';
import { aFunction, anObject, check, fail } from '../control/check.js';
import type { Reconciliation } from '../engine/options.js';
import { noteBusyStep } from './busy-steps.js';
import { errorResult, RESULT_NOT_KEPT, replay, valueResult } from './call-result.js';
import { Digest, sha256 } from './digest.js';
import { writeCanonical } from './encode.js';
import { IdempotencyError, isIdempotencyError } from './errors.js';
import { qualify, type Scope } from './identity.js';
import { type Completion, checkedAnswer, type Replay } from './job.js';
import { type IdempotencyContext, type ProtocolOptions, protocolSettings } from './options.js';
import { type IdempotencyControls, Protocol } from './protocol.js';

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
  /** Finds out, after an unknown outcome, whether the work was done. `key` is the derived key that the run had. */
  recover?: (crash: {
    key: string;
    call: KeyedCall<Payload>;
  }) => Reconciliation<unknown> | PromiseLike<Reconciliation<unknown>>;
}

/** Runs work once for each key. */
export interface Idempotency<Tx = unknown, Payload = unknown> extends IdempotencyControls {
  /** Runs `fn`, or gives the result or throws the error that it gave for this key before. */
  run<T>(call: KeyedCall<Payload>, fn: (context: IdempotencyContext<undefined>) => T | PromiseLike<T>): Promise<T>;
  /** As `run`, but `fn`'s queries on `tx` and the record commit together. A crash or a throw leaves neither. */
  transact<T>(call: KeyedCall<Payload>, fn: (context: IdempotencyContext<Tx>) => T | PromiseLike<T>): Promise<T>;
}

type Outcome = { value: unknown } | { error: unknown };

function checkCall(call: object, fn: unknown): void {
  check('the call', call, anObject);
  check('the function', fn, aFunction);
  for (const name in call) {
    if (name !== 'key' && name !== 'scope' && name !== 'payload')
      fail(`unknown field ${name}: use key, scope and payload`);
  }
}

/** What the caller of a function gets for a refusal. A commit that the database rejected is the database's own error. */
function errorForCaller(error: unknown): unknown {
  if (!isIdempotencyError(error)) return error;
  if (error.code === 'in-progress') noteBusyStep();
  return error.code === 'commit-rejected' || error.code === 'commit-conflict' ? error.cause : error;
}

/** Makes a runner that does each keyed piece of work once. It knows nothing of HTTP. */
// biome-ignore lint/suspicious/noExplicitAny: `recover` sees the payloads of all calls
export function createIdempotency<Tx = unknown, Payload = any>(
  options: IdempotencyOptions<Tx, Payload>,
): Idempotency<Tx, Payload> {
  const settings = protocolSettings<IdempotencyOptions<Tx, Payload>>(options, {}, { recover: aFunction });
  const { recover, maxResultBytes } = settings;
  const protocol = new Protocol(settings, 'call');

  /** The work is done, so a result that cannot be kept still closes its key. */
  function resultOf(encodeResult: () => string): string {
    try {
      return encodeResult();
    } catch (cause) {
      protocol.access.report(new IdempotencyError('result-not-stored', undefined, { cause }));
      return RESULT_NOT_KEPT;
    }
  }

  const keptValue = (value: unknown): string => resultOf(() => valueResult(value, maxResultBytes));

  function completionOf(outcome: Outcome, inTransaction: boolean): Completion {
    if ('value' in outcome) return { kind: 'succeeded', result: keptValue(outcome.value) };
    if (inTransaction) return { kind: 'failed', result: '' };
    const { kind } = classifyWith(outcome.error);
    const result = resultOf(() => errorResult(outcome.error, kind, maxResultBytes));
    return { kind: kind === 'permanent' ? 'declined' : 'failed', result };
  }

  async function run<T>(
    call: KeyedCall<Payload>,
    fn: (context: never) => T | PromiseLike<T>,
    inTransaction: boolean,
  ): Promise<T> {
    checkCall(call, fn);
    if (inTransaction) protocol.checkTransactions();
    let key: string | undefined;
    let outcome: Outcome = { value: undefined };
    let answer: Replay | 'ran';
    const endActivity = protocol.activity.begin();
    try {
      const name = qualify(call.key, call.scope);
      const id = sha256(name);
      key = id;
      // Salted with the key, so that a stored hash does not give away a guessable payload.
      const fingerprint = new Digest(name);
      writeCanonical(call.payload, fingerprint);
      answer = await protocol.execute({
        id,
        fingerprint: fingerprint.finish(),
        inTransaction,
        mayDecline: false,
        async perform({ context }) {
          try {
            outcome = { value: await fn(context as never) };
          } catch (error) {
            outcome = { error };
          }
          return completionOf(outcome, inTransaction);
        },
        recover: recover && (async () => checkedAnswer(await recover({ key: id, call }), keptValue)),
      });
    } catch (error) {
      protocol.noteRefusal(key, error);
      throw errorForCaller(error);
    } finally {
      endActivity();
    }
    if (answer !== 'ran') return replay(answer.result) as T;
    if ('error' in outcome) throw outcome.error;
    return outcome.value as T;
  }

  return {
    run: (call, fn) => run(call, fn, false),
    transact: (call, fn) => run(call, fn, true),
    ...protocol.controls((answer) => checkedAnswer(answer, (value) => valueResult(value, maxResultBytes))),
  };
}
