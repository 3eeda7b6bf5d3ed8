import { hash } from 'node:crypto';
import type { Outcome } from '../control/budget.js';
import type { Circuit, CircuitState, Pass, Stamp } from '../control/circuit.js';
import { type Clock, systemClock } from '../control/system.js';
import type { Group } from './group.js';

/** A path may hold a user's id, so Redis sees only a hash. */
export const pathToken = (path: string | undefined): string =>
  path === undefined ? '*' : hash('sha256', path, 'base64url').slice(0, 11);

const REFUSAL_BURST = 10;
/** A member that has seen few failing calls of its own refuses at once up to this rate. */
const LONGEST_REFUSAL_GAP_MS = 50;

/** The fleet's circuit while it is not closed. Redis hands out the probes. */
export class SharedCircuit implements Circuit {
  readonly opensOnGiveUp = false;
  readonly #group: Group;
  readonly #clock: Clock;
  /** The term in which Redis granted this member a probe. */
  #permit: number | undefined;
  #asking: Promise<void> | undefined;
  #refusalGapMs = LONGEST_REFUSAL_GAP_MS;
  #refusedUntil = -Infinity;
  #lastFailureAt = -Infinity;

  constructor(group: Group, clock: Clock) {
    this.#group = group;
    this.#clock = clock;
  }

  get phase(): CircuitState {
    const state = this.#group.answer?.state ?? 'closed';
    return state === 'isolated' ? 'open' : state;
  }

  get probeAt(): number {
    const { answer, answeredAt } = this.#group;
    if (!answer || answer.state === 'isolated') return Infinity;
    return this.#clock.now() + answer.probeInMs - (systemClock.now() - answeredAt);
  }

  blocks(path: string | undefined): boolean {
    const { state, paths = '*' } = this.#group.answer ?? {};
    return state === 'isolated' || paths === '*' || paths.includes(pathToken(path));
  }

  admit(path: string | undefined): Stamp | undefined {
    const term = this.#permit;
    if (!this.blocks(path)) return { epoch: 0, probe: undefined };
    if (term === undefined || term !== this.#group.answer?.term) return;
    this.#permit = undefined;
    return { epoch: term, probe: 1 };
  }

  /** Asks Redis for the probe, if one is due. */
  askForProbe(): Promise<void> | undefined {
    if (this.probeAt > this.#clock.now()) return;
    this.#asking ??= this.#group.ask('probe').then((answer) => {
      this.#asking = undefined;
      if (answer?.isGranted) this.#permit = answer.term;
    });
    return this.#asking;
  }

  /** Follows the rate at which this member's failing calls come. */
  noteFailure(): void {
    const now = this.#clock.now();
    this.#refusalGapMs +=
      (Math.min((now - this.#lastFailureAt) / 2, LONGEST_REFUSAL_GAP_MS) - this.#refusalGapMs) / REFUSAL_BURST;
    this.#lastFailureAt = now;
  }

  mayRefuse(): boolean {
    const now = this.#clock.now();
    const until = Math.max(this.#refusedUntil, now);
    const isAllowed = until - now < REFUSAL_BURST * this.#refusalGapMs;
    if (isAllowed) this.#refusedUntil = until + this.#refusalGapMs;
    return isAllowed;
  }

  report({ stamp: { probe, epoch } }: Pass, outcome: Outcome): void {
    if (probe) this.#group.sync(`probe-${outcome === 'throttled' ? 'ignored' : outcome}`, epoch);
  }

  giveUp(): void {}
}
