import { classifyWith } from '../classify/classify.js';
import type { Classification } from '../classify/verdict.js';
import { isObject } from '../control/check.js';
import type { Attempt } from './attempt.js';
import { Context } from './context.js';
import type { SecondwindErrorOptions } from './errors.js';
import { type AttemptRecord, type Effect, type Explanation, type Reason, registry } from './explain.js';
import type { Guard } from './guard.js';
import type { Operation, Settings } from './options.js';
import { abortReason, type Watcher } from './signals.js';
import type { Replica } from './targets.js';

const NO_SIGNALS: readonly AbortSignal[] = [];

/** The state of one call. An adapter extends it to say how its attempts are sent. */
export class Call implements Watcher {
  declare readonly settings: Settings;
  /** The state shared with the policy's other calls. `retry` has none. */
  declare readonly guard: Guard | undefined;
  declare readonly serial: number;
  declare startedAt: number;
  declare deadlineAt: number;
  declare signals: readonly AbortSignal[];
  declare isIdempotent: boolean;
  declare attempts: number;
  declare mayHaveApplied: boolean;
  /** The latest attempt to end. */
  declare last: Attempt | undefined;
  /** Cuts short what the call is waiting on. */
  declare wake: (() => void) | undefined;
  declare aborting: { error: unknown } | undefined;
  declare ownKey: string | undefined;
  /** The effect of its request, or of a call nested in it. */
  declare innerEffect: Effect;
  declare history: AttemptRecord[] | undefined;
  /** The latest backoff, before any server's floor. */
  declare backoffMs: number | undefined;
  /** The operation can run only once, whatever became of it. */
  declare isSingleUse: boolean | undefined;
  /** Safe to repeat, but a losing copy could land after the caller's next write. */
  declare isWrite: boolean | undefined;
  /** The target of the attempt last admitted, and those that have had one. */
  declare target: unknown;
  declare tried: Set<Replica> | undefined;
  /** For HTTP, the endpoint. */
  declare endpoint: string | undefined;
  /** Time spent queued for tokens. */
  declare waitedMs: number | undefined;
  /** The budget's latest answer. True from a grant until the retry is reported back to it. */
  declare grant: boolean | number | undefined;
  /** The attempt that its guard last let through. */
  declare admitted: Attempt | undefined;
  /** Why it gave up. */
  declare explanation: Explanation | undefined;
  declare readonly operation: Operation<unknown> | undefined;

  constructor(own: Settings, operation?: Operation<unknown>, guard?: Guard) {
    const settings = registry().join?.(own) ?? own;
    this.settings = settings;
    this.guard = guard;
    this.serial = ++registry().calls;
    // Reading the clock is a quarter of a plain call's cost.
    this.startedAt = settings.deadlineMs < Infinity || settings.onEvent ? settings.clock.now() : 0;
    this.deadlineAt = this.startedAt + settings.deadlineMs;
    this.signals = settings.allSignals ?? (settings.signal ? [settings.signal] : NO_SIGNALS);
    this.isIdempotent = settings.idempotent !== false;
    this.operation = operation;
    this.attempts = 0;
    this.mayHaveApplied = false;
    guard?.begin(this);
  }

  invoke(attempt: Attempt): unknown {
    const operation = this.operation as Operation<unknown>;
    return operation(new Context(attempt));
  }

  verdictOn(failure: unknown): Classification {
    return classifyWith(failure);
  }

  nextTimeoutMs(): number {
    return this.settings.timeoutMs ?? Infinity;
  }

  effect(): Effect {
    return !this.isIdempotent || this.innerEffect || this.settings.idempotencyKey || !!this.ownKey;
  }

  timeLeft(now = this.deadlineAt < Infinity ? this.settings.clock.now() : 0): number {
    return Math.max(0, Math.min(this.deadlineAt - now, this.settings.inboundMs?.(!!this.last) ?? Infinity));
  }

  /** Why the call must end now, if it must. */
  interruption(now?: number): Reason | undefined {
    return this.timeLeft(now) ? this.aborting && 'aborted' : 'deadline';
  }

  async onAbort(signal?: Pick<AbortSignal, 'reason'>): Promise<void> {
    this.aborting ??= { error: abortReason(signal as AbortSignal) };
    // A call that wraps this one will meet the same reason, and must not start the work again.
    if (this.effect() === true && this.attempts && isObject(this.aborting.error))
      registry().unsafe.add(this.aborting.error);
    const { wake } = this;
    // Two turns late, so that a result already on its way wins.
    await await undefined;
    wake?.();
  }

  /** Waits for `ms`, or until the call is woken, and never past the deadline. */
  sleepFor(ms: number): Promise<undefined> {
    let cancelTimer: () => void;
    // The timer is cancelled here, and not by whoever woke us: on Workers it belongs to one request.
    return new Promise<void>((wake) => {
      this.wake = wake;
      cancelTimer = this.settings.clock.setTimer(wake, Math.min(ms, this.timeLeft()));
      if (this.aborting) this.onAbort();
    }).then(() => void cancelTimer());
  }

  errorOptions(): SecondwindErrorOptions {
    const failed = this.last;
    const status = !failed?.threw && failed?.verdict?.status;
    // A `Response` holds a URL and headers that must not reach logs, or other callers, through us.
    return { policy: this.settings.name, cause: status ? { status } : failed?.result };
  }
}
