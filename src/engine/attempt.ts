import type { Call } from './call.js';
import { DeadlineError, TimeoutError } from './errors.js';
import type { FailedAttempt } from './options.js';
import { causeOf, describe } from './outcome.js';
import { Cut, type Race } from './race.js';
import { type NestedCall, registry } from './registry.js';
import { release, responseIn } from './release.js';
import type { Attempt } from './transport.js';

/** An attempt that makes more calls than this, before its first `await`, knows the rest only by their failures. */
const MOST_KNOWN_CALLS = 1000;

/** One attempt while it runs: its time limit, its signal and the calls that it makes. A hook is run in one too. */
export class RunningAttempt implements Attempt {
  readonly number: number;
  readonly target: unknown;
  readonly timeoutMs: number;
  /** Calls begun before it. A later one may be nested in it. */
  readonly callsBefore = registry().calls;
  readonly #call: Call;
  readonly #timesOutAt: number | undefined;
  #knownCalls: NestedCall[] | undefined;
  /** The latest race, and the work in it. */
  #race: Race | undefined;
  #work: Promise<unknown> | undefined;
  #controller: AbortController | undefined;
  #hooks: ((reason: unknown) => void)[] | undefined;
  #cancelled: { readonly reason: unknown } | undefined;

  constructor(call: Call, number: number, target?: unknown, timeoutMs = call.nextTimeoutMs()) {
    this.#call = call;
    this.number = number;
    this.target = target;
    this.timeoutMs = timeoutMs;
    if (timeoutMs < Infinity) this.#timesOutAt = call.settings.clock.now() + timeoutMs;
  }

  get previous(): FailedAttempt | undefined {
    return this.#call.last && describe(this.#call.last);
  }

  get remainingMs(): number {
    return this.#call.remainingMs();
  }

  get inboundMs(): number {
    return this.#call.inboundMs();
  }

  get idempotencyKey(): string {
    return this.#call.idempotencyKey;
  }

  get canBeCut(): boolean {
    const { cancellation, ticket, transport } = this.#call;
    return (
      this.timeoutMs < Infinity || cancellation.canCut || !!ticket?.dependency.hedging || !!transport.isCopiedIfSilent
    );
  }

  get isCancelled(): boolean {
    return !!(this.#cancelled ?? this.#call.cancellation.abortion);
  }

  get signal(): AbortSignal {
    if (!this.#controller) {
      this.#controller = new AbortController();
      if (this.#cancelled) this.#controller.abort(this.#cancelled.reason);
    }
    return this.#controller.signal;
  }

  /** Set once `signal` has been read. */
  get controller(): AbortController | undefined {
    return this.#controller;
  }

  get knownCalls(): readonly NestedCall[] | undefined {
    return this.#knownCalls;
  }

  adopt(call: NestedCall): void {
    if (!this.#knownCalls) {
      this.#knownCalls = [];
      this.#call.recordNested(this.#knownCalls);
    }
    if (this.#knownCalls.length < MOST_KNOWN_CALLS) this.#knownCalls.push(call);
  }

  onCancel(hook: (reason: unknown) => void): void {
    if (this.#cancelled) hook(this.#cancelled.reason);
    else this.#hooks = [...(this.#hooks ?? []), hook];
  }

  cancel(reason?: unknown): void {
    if (this.#cancelled) return;
    this.#cancelled = { reason };
    this.#controller?.abort(reason);
    for (const hook of this.#hooks ?? []) hook(reason);
  }

  /** Sends the attempt. It rejects with a `Cut` if it is cut short. Call `endRace` once it has settled. */
  send(): Promise<unknown> {
    const shared = registry();
    const outer = shared.running;
    const isUnlimited = this.#call.isPlain && this.timeoutMs === Infinity;
    const race = isUnlimited ? undefined : this.#call.cancellation.startRace(this.timeoutMs);
    let work: Promise<unknown>;
    shared.running = this;
    try {
      work = Promise.resolve(this.#call.transport.send(this));
    } catch (error) {
      work = Promise.reject(error);
    }
    shared.running = outer;
    return race ? this.#run(race, work) : work;
  }

  /** Awaits a user's hook, and throws if the call is aborted or its deadline passes, or if `isTimed` its timeout. */
  async consult<T>(hook: () => T, isTimed: boolean): Promise<Awaited<T>> {
    const { cancellation, settings } = this.#call;
    const leftMs =
      isTimed && this.#timesOutAt !== undefined ? Math.max(0, this.#timesOutAt - settings.clock.now()) : Infinity;
    const race = cancellation.startRace(leftMs);
    try {
      const work = Promise.resolve(hook());
      return (await (race ? this.#run(race, work) : work)) as Awaited<T>;
    } catch (error) {
      throw error instanceof Cut ? this.cutShort(error) : error;
    } finally {
      if (race) cancellation.endRace(race);
    }
  }

  endRace(): void {
    if (this.#race) this.#call.cancellation.endRace(this.#race);
  }

  /** Cancels the work that has been cut short, and gives the error that says why. */
  cutShort({ by }: Cut): unknown {
    const { cancellation, settings, last } = this.#call;
    const options = { policy: settings.name, cause: last && causeOf(last) };
    let error = cancellation.abortion?.reason;
    if (by === 'deadline') cancellation.expire();
    if (!cancellation.abortion && by !== 'hedge') {
      // An endless call must not grow a chain of timeouts.
      if (by === 'timeout' && options.cause instanceof TimeoutError) options.cause = options.cause.cause;
      error = by === 'timeout' ? new TimeoutError(this.timeoutMs, options) : new DeadlineError(options);
    }
    this.cancel(error);
    this.#work?.then(
      (late) => discard(this.#call, this, late),
      (late) => discard(this.#call, this, late),
    );
    return error;
  }

  /** Another copy has won. */
  abandon(): void {
    this.endRace();
    this.#race?.cut('hedge');
    this.cancel();
  }

  #run(race: Race, work: Promise<unknown>): Promise<unknown> {
    this.#race = race;
    this.#work = work;
    return race.run(work);
  }
}

/** Frees what a result holds that will never reach the caller. */
export function discard({ transport }: Call, attempt: Attempt | undefined, result: unknown): void {
  if (!attempt) return;
  if (!transport.discard && !responseIn(result)) return;
  try {
    if (transport.discard) transport.discard(result);
    else release(result);
  } catch {
    // A failure to tidy up must not replace the call's own outcome.
  }
  // A clone that a hook has made, and not read, would otherwise keep the connection.
  attempt.cancel(discarded());
}

let discardedReason: Error | undefined;

/** One error serves them all, since a stack costs more than the rest of a retry. */
function discarded(): Error {
  discardedReason ??= Object.assign(new Error('The response was discarded'), { name: 'AbortError' });
  return discardedReason;
}
