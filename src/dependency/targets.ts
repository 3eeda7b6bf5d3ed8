import type { Classification } from '../classify/verdict.js';
import { check } from '../control/check.js';
import { Circuit } from '../control/circuit.js';
import { emit } from '../control/observe.js';
import { TrackRecord } from '../control/track-record.js';
import { aTargetList, type DependencySettings } from './options.js';
import type { Replica } from './permit.js';

/** A list that is built afresh for each call holds new objects for the same servers, such as `{ host, port }`. */
const identityOf = (target: unknown): unknown =>
  target instanceof URL ||
  (target?.constructor === Object && !Object.values(target).some((field) => Object(field) === field))
    ? JSON.stringify(target)
    : target;

/** A 429 speaks for the whole service, and any other transient failure for its replica alone. */
const isOwnFailure = (verdict: Classification | undefined): boolean =>
  verdict?.kind === 'transient' && !verdict.throttled;

/** A policy's replicas, and the choice among them. */
export class Targets {
  replicas: Replica[] = [];
  /** Why there are none. */
  listError: unknown;
  readonly #settings: DependencySettings;
  readonly #onChange: () => void;
  #known = new Map<unknown, Replica>();

  constructor(settings: DependencySettings, onChange: () => void) {
    this.#settings = settings;
    this.#onChange = onChange;
    if (Array.isArray(settings.targets)) this.#adopt(settings.targets);
  }

  get circuits(): Circuit[] {
    return this.replicas.map(({ circuit }) => circuit);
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
  choose(endpoint: string | undefined, mayProbe: boolean, tried: Set<Replica>): Replica | undefined {
    const { prefer, random, clock } = this.#settings;
    const isHealthy = (replica: Replica): boolean => !replica.circuit.blocks(endpoint);
    const allowed = this.refresh().filter(
      (replica) => isHealthy(replica) || (mayProbe && replica.circuit.probeAt <= clock.now()),
    );
    const awake = allowed.filter((replica) => this.#isAwake(replica));
    const usable = awake.length ? awake : allowed;
    const untried = usable.filter((replica) => !tried.has(replica));
    // Once all have been tried, another round begins.
    if (!untried.length) tried.clear();
    const pool = untried.length ? untried : usable;
    const index = Math.floor(random() * pool.length);
    const one = pool[prefer === 'first' ? 0 : index];
    if (!one || prefer === 'first') return one ?? this.replicas[Math.floor(random() * this.replicas.length)];
    const other = pool[(index + 1 + Math.floor(random() * (pool.length - 1))) % pool.length] as Replica;
    return pool.find((replica) => !isHealthy(replica)) ?? (other.inFlight < one.inFlight ? other : one);
  }

  /** Whether the failure was its target's own, and a healthy one is still untried. */
  canFailOver(verdict: Classification, endpoint: string | undefined, tried: Set<Replica> | undefined): boolean {
    return (
      isOwnFailure(verdict) &&
      this.replicas.some(
        (replica) => !replica.circuit.blocks(endpoint) && !tried?.has(replica) && this.#isAwake(replica),
      )
    );
  }

  vacate(replica: Replica, verdict: Classification | undefined, longestRestMs: number): void {
    replica.inFlight--;
    const restMs = isOwnFailure(verdict) && verdict?.retryAfterMs;
    if (restMs) replica.restsUntil = this.#settings.clock.now() + Math.min(restMs, longestRestMs);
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
        emit(settings, { type: 'target', index: this.replicas.indexOf(replica), state: replica.circuit.phase });
        this.#onChange();
      };
      const replica: Replica = this.#known.get(identity) ?? {
        circuit: new Circuit(settings.breaker, settings, new TrackRecord(settings.clock), onChange),
        target,
        inFlight: 0,
        restsUntil: 0,
      };
      known.set(identity, replica);
    }
    this.#known = known;
    this.replicas = [...known.values()];
  }
}
