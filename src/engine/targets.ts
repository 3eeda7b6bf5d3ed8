import { check, type Rule } from '../control/check.js';
import { createCircuit, type LocalCircuit } from '../control/circuit.js';
import type { Attempt } from './attempt.js';
import type { Call } from './call.js';
import { emit } from './events.js';
import type { PolicySettings } from './policy-options.js';

const MOST_TARGETS = 10_000;

export const aTargetList: Rule = (value) =>
  !(Array.isArray(value) && value.length && value.length <= MOST_TARGETS && !value.includes(undefined)) &&
  `an array of 1 to ${MOST_TARGETS} targets, none undefined`;

/** A target, with a circuit of its own. */
export interface Replica extends LocalCircuit {
  target: unknown;
  inFlight: number;
  /** It has asked to be left alone until then. */
  restsUntil: number;
}

/** A list that is built afresh for each call holds new objects for the same servers, such as `{ host, port }`. */
const identityOf = (target: unknown): unknown =>
  target instanceof URL ||
  (target?.constructor === Object && !Object.values(target).some((field) => Object(field) === field))
    ? JSON.stringify(target)
    : target;

/** A 429 speaks for the whole service, and any other transient failure for its replica alone. */
const isOwnFailure = ({ verdict }: Attempt): boolean => verdict?.kind === 'transient' && !verdict.throttled;

/** A policy's replicas, and the choice among them. */
export class Targets {
  replicas: Replica[] = [];
  /** Why there are none. */
  listError: unknown;
  readonly #settings: PolicySettings;
  readonly #onChange: () => void;
  #known = new Map<unknown, Replica>();

  constructor(settings: PolicySettings, onChange: () => void) {
    this.#settings = settings;
    this.#onChange = onChange;
    if (Array.isArray(settings.targets)) this.#adopt(settings.targets);
  }

  /** Today's replicas. One that has left the list is forgotten. */
  refresh(): Replica[] {
    const { targets } = this.#settings;
    if (typeof targets !== 'function') return this.replicas;
    try {
      const list = targets();
      check('targets()', list, aTargetList);
      this.#adopt(list);
      this.listError = undefined;
    } catch (error) {
      this.listError = error;
      this.replicas = [];
    }
    return this.replicas;
  }

  /** The replica for the call's next attempt. It is an unhealthy one only as a probe, or if there is no other. */
  choose(call: Call): Replica | undefined {
    const { prefer, random, clock } = this.#settings;
    const isHealthy = (replica: Replica): boolean => !replica.blocks(call.endpoint);
    const allowed = this.refresh().filter(
      (replica) => isHealthy(replica) || (!call.attempts && replica.probeAt <= clock.now()),
    );
    const awake = allowed.filter((replica) => this.#isAwake(replica));
    const usable = awake.length ? awake : allowed;
    const untried = usable.filter((replica) => !call.tried?.has(replica));
    // Once all have been tried, another round begins.
    if (!untried.length) call.tried?.clear();
    const pool = untried.length ? untried : usable;
    const index = Math.floor(random() * pool.length);
    const one = pool[prefer === 'first' ? 0 : index];
    if (!one || prefer === 'first') return one ?? this.replicas[Math.floor(random() * this.replicas.length)];
    const other = pool[(index + 1 + Math.floor(random() * (pool.length - 1))) % pool.length] as Replica;
    return pool.find((replica) => !isHealthy(replica)) ?? (other.inFlight < one.inFlight ? other : one);
  }

  /** Whether the failure was its target's own, and a healthy one is still untried. */
  canFailOver(attempt: Attempt): boolean {
    const { call } = attempt;
    return (
      isOwnFailure(attempt) &&
      this.replicas.some(
        (replica) => !replica.blocks(call.endpoint) && !call.tried?.has(replica) && this.#isAwake(replica),
      )
    );
  }

  vacate(attempt: Attempt): void {
    const { replica, verdict, call } = attempt;
    if (!replica) return;
    replica.inFlight--;
    const restMs = isOwnFailure(attempt) && verdict?.retryAfterMs;
    if (restMs) replica.restsUntil = call.settings.clock.now() + Math.min(restMs, call.settings.maxRetryAfterMs);
  }

  #isAwake({ restsUntil }: Replica): boolean {
    return !restsUntil || restsUntil <= this.#settings.clock.now();
  }

  #adopt(list: readonly unknown[]): void {
    const settings = this.#settings;
    const known = new Map<unknown, Replica>();
    for (const target of list) {
      const identity = identityOf(target);
      const onChange = (): void => {
        // A target may hold credentials, so the event gives its place in the list.
        emit(settings, { type: 'target', index: this.replicas.indexOf(replica), state: replica.phase });
        this.#onChange();
      };
      const replica: Replica =
        this.#known.get(identity) ??
        Object.assign(createCircuit(settings.breaker, settings, onChange), { target, inFlight: 0, restsUntil: 0 });
      known.set(identity, replica);
    }
    this.#known = known;
    this.replicas = [...known.values()];
  }
}
