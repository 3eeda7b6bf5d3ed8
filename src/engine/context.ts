import { uuid } from '../control/system.js';
import type { Attempt } from './attempt.js';
import type { AttemptContext } from './options.js';

/** The controller and the key cost more than the rest of a call, so they are made only when read. */
export class Context implements AttemptContext {
  declare readonly attempt: number;
  declare readonly lastError: unknown;
  declare readonly target: unknown;
  readonly #attempt: Attempt;

  constructor(attempt: Attempt) {
    this.#attempt = attempt;
    this.attempt = attempt.call.attempts;
    this.target = attempt.call.target;
    this.lastError = attempt.call.last?.describe().error;
  }

  get signal(): AbortSignal {
    return this.#attempt.useController().signal;
  }

  get idempotencyKey(): string {
    const { call } = this.#attempt;
    call.ownKey ??= call.settings.idempotencyKey ?? uuid();
    return call.ownKey;
  }

  get remainingMs(): number {
    return this.#attempt.call.timeLeft();
  }
}
