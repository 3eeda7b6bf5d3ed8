import { hash } from 'node:crypto';
import type { BreakerOptions } from '../control/breaker.js';
import type { Outcome } from '../control/budget.js';
import { type Pass, ROUTES_IN_OUTAGE } from '../control/circuit.js';
import type { FleetHost } from '../dependency/fleet.js';
import { EVERY_ROUTE, type Evidence } from './evidence.js';
import type { Group } from './group.js';
import { routesInOutage } from './weigh.js';

/** An outage in which no one has failed for this long may well be over. */
const STALE_MS = 5000;

/** A route may hold a user's name, so Redis sees only a hash. */
const hashOf = (route: string | undefined): string =>
  route === undefined ? EVERY_ROUTE : hash('sha256', route, 'base64url').slice(0, 11);

/** Opens and closes a member's own circuit by the fleet's evidence, and has it take turns with the others to probe. */
export class SharedBreaker {
  readonly #host: FleetHost;
  readonly #group: Group;
  readonly #options: BreakerOptions;
  /** When, on Redis's clock, the evidence last showed an outage. `undefined` once it shows none. */
  #outageSeenAt: number | undefined;
  #failingRoutes = new Set<string>();
  /** When the circuit began its wait for the next probe. */
  #waitingSince = 0;
  #turn: 'none' | 'asked' | 'held' = 'none';

  constructor(host: FleetHost, group: Group, options: BreakerOptions) {
    this.#host = host;
    this.#group = group;
    this.#options = options;
  }

  get isAwaitingTurn(): boolean {
    return this.#turn === 'asked';
  }

  record(outcome: Outcome, { isRetry, stamp }: Pass, route: string | undefined): void {
    const { circuit, clock } = this.#host;
    // Every other member is waiting for this news.
    if (outcome === 'success' && stamp.probe && this.#outageSeenAt) this.#group.sync();
    if (outcome !== 'failure' || isRetry) return;
    if (stamp.probe || circuit.phase === 'closed') this.#waitingSince = clock.now();
    const { batch } = this.#group;
    batch.failures++;
    if (batch.routes.length >= ROUTES_IN_OUTAGE) return;
    const hashed = hashOf(route);
    if (!batch.routes.includes(hashed)) batch.routes.push(hashed);
  }

  follow(evidence: Evidence): void {
    const { circuit } = this.#host;
    const routes = routesInOutage(evidence, this.#options, circuit.record.usualRun);
    if (!routes) {
      // Evidence that has only expired, or been lost, leaves the circuit to its own probes.
      const hasRecovered = evidence.succeededAt >= (this.#outageSeenAt ?? Infinity);
      this.#outageSeenAt = undefined;
      if (hasRecovered && circuit.phase !== 'closed') circuit.close();
    } else if (!this.#group.hasEndedRuns) {
      this.#outageSeenAt = evidence.at;
      this.#failingRoutes = routes;
      if (circuit.phase === 'closed') this.#open(evidence);
    }
  }

  /** Whether a probe may go now. If one is due and it is not yet this member's turn, asks for the turn. */
  mayProbe(): boolean {
    const { circuit, clock } = this.#host;
    if (!this.#takesTurns() || clock.now() < circuit.probeAt) return true;
    if (this.#turn === 'held') {
      this.#turn = 'none';
      return true;
    }
    if (this.#turn === 'none') this.#askForTurn();
    return false;
  }

  /** A fault that only this member sees is its own to probe. */
  #takesTurns(): boolean {
    return this.#outageSeenAt !== undefined && !this.#group.offline && this.#host.circuit.phase === 'open';
  }

  async #askForTurn(): Promise<void> {
    const { circuit, clock, onChange } = this.#host;
    this.#turn = 'asked';
    const answer = await this.#group.ask(circuit.probeAt - this.#waitingSince);
    const isStillDue = this.#takesTurns() && circuit.probeAt <= clock.now();
    this.#turn = isStillDue && answer?.hasTurn ? 'held' : 'none';
    // Another member's probe stands in for this one's, so the circuit waits as it does after a probe of its own.
    if (isStillDue && !answer?.hasTurn) this.#waitForNextProbe();
    onChange();
  }

  #open({ at, runs }: Evidence): void {
    const { circuit } = this.#host;
    circuit.failsElsewhere = (route) => this.#isFailing(route);
    this.#waitForNextProbe();
    const isStale = Object.values(runs).every(({ lastAt }) => at - lastAt > STALE_MS);
    // A listener may have isolated the circuit as it opened.
    if (isStale && !circuit.isIsolated) circuit.probeNow();
  }

  #waitForNextProbe(): void {
    this.#waitingSince = this.#host.clock.now();
    this.#host.circuit.open();
  }

  #isFailing(route: string): boolean {
    const routes = this.#failingRoutes;
    return routes.has(EVERY_ROUTE) || routes.size >= ROUTES_IN_OUTAGE || routes.has(hashOf(route));
  }
}
