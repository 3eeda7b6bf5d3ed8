import { contextOf } from './context.js';
import type { Operation, Settings } from './options.js';
import type { Attempt, Safety, Transport } from './transport.js';

const IDEMPOTENT: Safety = { isIdempotent: true };
const NOT_IDEMPOTENT: Safety = { isIdempotent: false };

/** A function is safe to repeat unless its options say otherwise. */
export function safetyOf({ idempotent, idempotencyKey }: Settings): Safety {
  if (idempotencyKey) return { isIdempotent: idempotent !== false, key: idempotencyKey };
  return idempotent === false ? NOT_IDEMPOTENT : IDEMPOTENT;
}

/** The transport of a plain function. */
export class OperationTransport implements Transport {
  readonly safety: Safety;
  readonly #operation: Operation<unknown>;

  constructor(operation: Operation<unknown>, settings: Settings) {
    this.safety = safetyOf(settings);
    this.#operation = operation;
  }

  send(attempt: Attempt): unknown {
    const operation = this.#operation;
    return operation(contextOf(attempt));
  }
}
