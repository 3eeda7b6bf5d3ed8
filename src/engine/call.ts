import { emit } from '../control/observe.js';
import { uuid } from '../control/system.js';
import type { Caller } from '../dependency/caller.js';
import type { Ticket } from '../dependency/ticket.js';
import { Cancellation } from './cancellation.js';
import { TimeoutError } from './errors.js';
import { rememberEffect } from './explain.js';
import type { AttemptRecord } from './explanation.js';
import type { Settings } from './options.js';
import { type Failure, recordOf } from './outcome.js';
import { type Effect, type Ending, type Inbound, type NestedCall, registry, worseOf } from './registry.js';
import type { Progress, Transport } from './transport.js';

const HISTORY_LENGTH = 10;

/** Gives a call its ticket at a dependency, or at one of its partitions. */
export type TicketDesk = (caller: Caller, partition: unknown) => Ticket;

/** The attempts that were made before, elsewhere. */
export interface Past {
  readonly attempts: number;
  /** The wait before this attempt, which decorrelated jitter reads. */
  readonly backoffMs: number | undefined;
}

/** One call: its parts, which never change, and the record of its attempts, which only its own methods do. */
export class Call implements Caller, Progress, NestedCall {
  readonly settings: Settings;
  readonly transport: Transport;
  /** Its dealings with the state that a policy's calls share. `retry` has none. */
  readonly ticket: Ticket | undefined;
  readonly inbound: Inbound | undefined;
  readonly serial: number;
  /** 0 unless something needs it. Reading the clock is a quarter of a plain call's cost. */
  readonly startedAt: number;
  #cancellation: Cancellation | undefined;
  #attempts: number;
  #mayHaveApplied = false;
  #last: Failure | undefined;
  #earlier: readonly AttemptRecord[] | undefined;
  #backoffMs: number | undefined;
  #settleCaller: ((result: unknown) => void) | undefined;
  #generatedKey: string | undefined;
  #nestedEffect: Effect = 'none';
  #nestedCalls: (readonly NestedCall[])[] | undefined;
  #end: { readonly result: unknown; readonly ending: Ending } | 'success' | undefined;

  /** `past` is for a call that carries on from attempts that were made elsewhere. */
  constructor(settings: Settings, transport: Transport, desk?: TicketDesk, past?: Past) {
    const shared = registry();
    const { clock, deadlineMs, signal, policySignal } = settings;
    this.settings = settings;
    this.transport = transport;
    this.inbound = shared.findInbound?.();
    this.serial = ++shared.calls;
    this.startedAt = deadlineMs < Infinity || settings.onEvent ? clock.now() : 0;
    if (deadlineMs < Infinity) this.#cancellation = new Cancellation(clock, this.startedAt + deadlineMs);
    this.ticket = desk?.(this, settings.partition);
    this.#attempts = past?.attempts ?? 0;
    this.#backoffMs = past?.backoffMs;
    shared.running?.adopt(this);
    if (signal || policySignal || transport.signal || transport.onStart || this.inbound?.cancellation) this.#listen();
  }

  get cancellation(): Cancellation {
    this.#cancellation ??= new Cancellation(this.settings.clock, undefined);
    return this.#cancellation;
  }

  /** True of a call that has no signal and no deadline, and has not had to wait. It does without a `Cancellation`. */
  get isPlain(): boolean {
    return !this.#cancellation;
  }

  get attempts(): number {
    return this.#attempts;
  }

  get mayHaveApplied(): boolean {
    return this.#mayHaveApplied;
  }

  /** The failure that the call would end with now. */
  get last(): Failure | undefined {
    return this.#last;
  }

  get history(): readonly AttemptRecord[] {
    if (!this.#last) return [];
    return [...(this.#earlier ?? []), recordOf(this.#last)].sort((one, other) => one.attempt - other.attempt);
  }

  /** The latest backoff, before a server's floor or a failover changed it. */
  get backoffMs(): number | undefined {
    return this.#backoffMs;
  }

  /** Settles the promise that the caller holds. Set once the call has had to wait. */
  get settleCaller(): ((result: unknown) => void) | undefined {
    return this.#settleCaller;
  }

  get maxAttempts(): number {
    return this.inbound?.triesOnce ? 1 : this.settings.maxAttempts;
  }

  get maxRetryAfterMs(): number {
    return this.settings.maxRetryAfterMs;
  }

  get endpoint(): string | undefined {
    return this.transport.endpoint;
  }

  get idempotencyKey(): string {
    const given = this.transport.safety.key;
    if (given) return given;
    this.#generatedKey ??= uuid();
    return this.#generatedKey;
  }

  /** What it would risk to do this call's work again, if an attempt has been applied. */
  get effect(): Effect {
    const { isIdempotent, key, isKeyGenerated } = this.transport.safety;
    if (!isIdempotent || isKeyGenerated || this.#generatedKey) return 'unprotected';
    return worseOf(this.#nestedEffect, key ? 'keyed' : 'none');
  }

  /** The time until its own deadline, or that of the inbound request, which binds a write's calls only in their retries. */
  remainingMs(): number {
    const ownMs = this.#cancellation?.remainingMs() ?? Infinity;
    return this.inbound && (this.#last || this.inbound.cancellation) ? Math.min(ownMs, this.inboundMs()) : ownMs;
  }

  inboundMs(): number {
    return Math.max(0, (this.inbound?.waitingMs() ?? Infinity) - this.#reserveMs());
  }

  nextTimeoutMs(): number {
    const timeoutMs = this.settings.timeoutMs ?? Infinity;
    return this.inbound && this.#reserveMs()
      ? Math.min(timeoutMs, Math.max(1, Math.ceil(this.inboundMs())))
      : timeoutMs;
  }

  /** Why the call must end now, if it must. */
  interruption(): 'deadline' | 'aborted' | undefined {
    if (this.isPlain && !this.inbound) return;
    if (!this.remainingMs()) return 'deadline';
    return this.cancellation.abortion && 'aborted';
  }

  wake(): void {
    this.cancellation.wake();
  }

  /** Only the first that it is given is the caller's. */
  keepCaller(settle: (result: unknown) => void): void {
    this.#settleCaller ??= settle;
  }

  /** Gives the new attempt's number. */
  countAttempt(): number {
    this.#attempts++;
    if (this.settings.onEvent) emit(this.settings, { type: 'attempt', attempt: this.#attempts });
    return this.#attempts;
  }

  /** Of several hedged attempts, one that is not `decisive` goes only into the history. */
  recordFailure(failure: Failure, isDecisive = true): void {
    const superseded = isDecisive ? this.#last : failure;
    if (superseded) this.#earlier = [...(this.#earlier?.slice(2 - HISTORY_LENGTH) ?? []), recordOf(superseded)];
    if (isDecisive) this.#last = failure;
    this.#mayHaveApplied ||= failure.verdict.mayHaveApplied;
    this.#nestedEffect = worseOf(this.#nestedEffect, failure.nestedEffect);
    if (this.settings.onEvent) emit(this.settings, { type: 'failure', ...recordOf(failure) });
  }

  recordBackoff(ms: number): void {
    this.#backoffMs = ms;
  }

  /** `reconcile` has found that the attempts so far were not applied. */
  recordNotApplied(): void {
    this.#mayHaveApplied = false;
  }

  recordSuccess(): void {
    this.#end = 'success';
  }

  recordEnding(result: unknown, ending: Ending): void {
    this.#end = { result, ending };
  }

  /** Gives the list, which may still grow, of the calls that a running attempt has made. */
  recordNested(calls: readonly NestedCall[]): void {
    this.#nestedCalls = [...(this.#nestedCalls ?? []), calls];
  }

  /** The attempts that were running have ended, and their failures carry what the calls inside them came to. */
  forgetNested(): void {
    this.#nestedCalls = undefined;
  }

  /** The worst effect of the calls inside its running attempts. */
  runningNestedEffect(): Effect {
    return (this.#nestedCalls ?? [])
      .flat()
      .reduce<Effect>((worst, call) => worseOf(worst, call.unsettledEffect()), 'none');
  }

  unsettledEffect(): Effect {
    // A call that is only waiting will still run.
    const willGoOn = !this.#end && !this.#cancellation?.abortion;
    return this.#effectIf(willGoOn);
  }

  #effectIf(willGoOn: boolean): Effect {
    const end = this.#end;
    // Whoever made the call has seen that it succeeded.
    if (end === 'success') return 'none';
    if (end && !end.ending.explanation.safeToRepeat) return 'unprotected';
    if (end) return this.#mayHaveApplied ? this.effect : 'none';
    if (this.transport.isSpent?.()) return 'unprotected';
    const isRunning = this.#attempts > (this.#last?.number ?? 0);
    const own = willGoOn || isRunning || this.#mayHaveApplied ? this.effect : 'none';
    return worseOf(own, this.runningNestedEffect());
  }

  endingWith(failure: unknown): Ending | undefined {
    const end = this.#end;
    return typeof end === 'object' && Object.is(end.result, failure) ? end.ending : undefined;
  }

  /** A call that keeps timing out must give up in time to say so. If its caller timed out too, both would retry. */
  #reserveMs(): number {
    return this.inbound && this.history.some(({ error }) => error instanceof TimeoutError) ? this.inbound.reserveMs : 0;
  }

  #listen(): void {
    const { settings, transport, cancellation } = this;
    const signals = [this.inbound?.cancellation, settings.signal, settings.policySignal, transport.signal];
    // A call around this one may have passed its own error on as the reason, and will judge that before this one ends.
    cancellation.listen(
      signals.filter((signal) => !!signal),
      (reason) => rememberEffect(reason, this.serial, this.#effectIf(false)),
    );
    transport.onStart?.((reason) => cancellation.abort(reason));
  }
}
