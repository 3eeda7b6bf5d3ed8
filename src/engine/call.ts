import type { RequestFacts } from '../classify/verdict.js';
import type { Attempt } from './attempt.js';
import type { SecondwindErrorOptions } from './errors.js';
import { type AttemptRecord, type Reason, registry } from './explain.js';
import type { Guard } from './guard.js';
import type { Operation, Settings } from './options.js';
import { abortReason, type Watcher } from './signals.js';
import { Context, type Step } from './step.js';

/** The state of one call. An adapter extends it to say how its attempts are sent. */
export class Call implements Watcher, RequestFacts {
  declare readonly settings: Settings;
  /** The state shared with the policy's other calls. `retry` has none. */
  declare readonly guard: Guard | undefined;
  declare readonly serial: number;
  declare readonly startedAt: number;
  declare deadlineAt: number;
  declare readonly signals: AbortSignal[];
  declare isIdempotent: boolean;
  attempts = 0;
  mayHaveApplied = false;
  /** The latest attempt to end. */
  last: Attempt | undefined;
  /** What the call is waiting on. */
  step: Step | undefined;
  declare abort: { error: unknown } | undefined;
  declare key: string | undefined;
  declare history: AttemptRecord[] | undefined;
  /** The latest backoff, before any server's floor. */
  declare backoffMs: number | undefined;
  /** The operation can run only once, whatever became of it. */
  declare isSingleUse: boolean | undefined;
  /** For HTTP, the endpoint. */
  declare endpoint: string | undefined;
  /** Time spent queued for tokens. */
  declare waitedMs: number | undefined;
  /** The budget's latest answer. True from a grant until the retry is reported back to it. */
  declare grant: boolean | number | undefined;
  /** The attempt that was last let through as a probe. */
  declare probe: Attempt | undefined;
  readonly #operation: Operation<unknown> | undefined;

  constructor(settings: Settings, operation?: Operation<unknown>, guard?: Guard) {
    this.settings = settings;
    this.guard = guard;
    this.serial = ++registry().calls;
    this.startedAt = settings.clock.now();
    this.deadlineAt = this.startedAt + settings.deadlineMs;
    this.signals = settings.signal ? [settings.signal] : [];
    this.isIdempotent = settings.idempotent !== false;
    this.#operation = operation;
    guard?.begin(this);
  }

  invoke(attempt: Attempt): unknown {
    const operation = this.#operation as Operation<unknown>;
    return operation(new Context(attempt));
  }

  nextTimeoutMs(): number {
    return this.settings.timeoutMs ?? Infinity;
  }

  remainingMs(): number {
    return Math.max(0, this.deadlineAt - this.settings.clock.now());
  }

  /** Why the call must end now, if it must. */
  interruption(now = this.settings.clock.now()): Reason | undefined {
    return this.abort ? 'aborted' : now >= this.deadlineAt ? 'deadline' : undefined;
  }

  async onAbort(signal?: AbortSignal): Promise<void> {
    this.abort ??= { error: abortReason(signal as AbortSignal) };
    // Two turns late, so that a result already on its way wins.
    await await undefined;
    this.step?.wake?.();
  }

  errorOptions(failed = this.last): SecondwindErrorOptions {
    const status = !failed?.threw && failed?.verdict?.status;
    // A `Response` holds a URL and headers that must not reach logs, or other callers, through us.
    const cause = status ? Object.assign(new Error(`HTTP ${status}`), { status }) : failed?.result;
    return { policy: this.settings.name, cause };
  }
}
