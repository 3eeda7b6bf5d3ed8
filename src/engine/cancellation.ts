import type { Clock } from '../control/system.js';
import { Race } from './race.js';
import { abortReason, unwatch, type Watcher, watch } from './signals.js';

/** The signals that can abort a call, and what an abort must reach. Most calls have none, and do without this. */
interface Aborts {
  readonly signals: readonly AbortSignal[];
  readonly races: Set<Race>;
  readonly onAborted: (reason: unknown) => void;
  abortion: { readonly reason: unknown } | undefined;
}

/** Everything that can end a call early, or keep it waiting: its signals, its deadline and its sleep. */
export class Cancellation implements Watcher {
  readonly #clock: Clock;
  #deadlineAt: number | undefined;
  #aborts: Aborts | undefined;
  #wake: (() => void) | undefined;
  #cancelSleep: (() => void) | undefined;

  constructor(clock: Clock, deadlineAt: number | undefined) {
    this.#clock = clock;
    this.#deadlineAt = deadlineAt;
  }

  /** Lets the signals, and `abort`, end the call. `onAborted` is told at once, before anything is cut short. */
  listen(signals: readonly AbortSignal[], onAborted: (reason: unknown) => void): void {
    this.#aborts = { signals, races: new Set(), onAborted, abortion: undefined };
    for (const signal of signals) watch(signal, this);
  }

  get signals(): readonly AbortSignal[] | undefined {
    return this.#aborts?.signals;
  }

  /** Set once the caller has aborted. */
  get abortion(): { readonly reason: unknown } | undefined {
    return this.#aborts?.abortion;
  }

  get canCut(): boolean {
    return !!this.#aborts || this.#deadlineAt !== undefined;
  }

  remainingMs(): number {
    return this.#deadlineAt === undefined ? Infinity : Math.max(0, this.#deadlineAt - this.#clock.now());
  }

  /** The deadline's timer has fired. Timers round down, so the clock alone may say that time is left. */
  expire(): void {
    this.#deadlineAt = -Infinity;
  }

  liftDeadline(): void {
    this.#deadlineAt = undefined;
  }

  onAbort(signal: AbortSignal): void {
    this.abort(abortReason(signal));
  }

  abort(reason: unknown): void {
    const aborts = this.#aborts;
    if (!aborts || aborts.abortion) return;
    aborts.abortion = { reason };
    aborts.onAborted(reason);
    this.wake();
    for (const race of aborts.races) cutSoon(race);
  }

  /** Starts a race against the timeout, the deadline and an abort, unless there is none of these. End it with `endRace`. */
  startRace(timeoutMs: number): Race | undefined {
    this.#endSleep();
    if (timeoutMs === Infinity && !this.canCut) return;
    const remainingMs = this.remainingMs();
    const race = new Race(
      this.#clock,
      Math.min(timeoutMs, remainingMs),
      timeoutMs < remainingMs ? 'timeout' : 'deadline',
    );
    this.#aborts?.races.add(race);
    if (this.abortion) cutSoon(race);
    return race;
  }

  endRace(race: Race): void {
    race.end();
    this.#aborts?.races.delete(race);
  }

  /** Waits for `ms`, or until the call is woken or aborted. */
  sleep(ms: number): Promise<void> {
    this.#endSleep();
    return new Promise((wake) => {
      this.#wake = wake;
      if (this.abortion) wake();
      else this.#cancelSleep = this.#clock.setTimer(wake, ms);
    });
  }

  wake(): void {
    this.#wake?.();
  }

  close(): void {
    this.#endSleep();
    if (this.#aborts) for (const signal of this.#aborts.signals) unwatch(signal, this);
  }

  /** The call cancels its own timer, and not whoever woke it, because on Workers a timer belongs to one request. */
  #endSleep(): void {
    this.#cancelSleep?.();
    this.#cancelSleep = undefined;
    this.#wake = undefined;
  }
}

/** Waits two microtasks, so that an operation that has already resolved beats the abort. */
async function cutSoon(race: Race): Promise<void> {
  await undefined;
  await undefined;
  race.cut('abort');
}
