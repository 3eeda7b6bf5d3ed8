import type { Breaker, DependencyBreakerFactory } from './breaker.js';
import type { Outcome } from './budget.js';
import { Routes } from './routes.js';
import type { Environment } from './system.js';
import type { TrackRecord } from './track-record.js';

/** `closed` lets calls through, `open` refuses them, and `half-open` has let a probe go. */
export type CircuitState = 'closed' | 'open' | 'half-open';

/** What a circuit gives an attempt that it lets through, and is shown again with the result. */
export interface Stamp {
  /** The circuit's epoch at admission. A result from an earlier one changes nothing. */
  readonly epoch: number;
  /** Which probe this is, if it is one. */
  readonly probe: number | undefined;
}

/** What the circuit knows of one attempt. */
export interface Pass {
  readonly stamp: Stamp;
  readonly isRetry: boolean;
  /** `undefined` if it was not timed. */
  readonly startedAt: number | undefined;
}

const OPEN_MS = 500;
const MAX_OPEN_MS = 2000;
/** By default the wait between probes is this share of the outage's age, so that noticing its end adds little to it. */
const SHARE_OF_OUTAGE = 1 / 30;
const SHORTEST_GAP_MS = 100;
const CALLS_PER_PROBE = 2;
/** A probe that has run this many times as long as the failures did, and at least a second, is taken to be working. */
const OUTLIVES_FAILURES = 5;
const SHORTEST_PROOF_MS = 1000;
/** Once so many routes are failing, one that is not known is taken to be down too. */
export const ROUTES_IN_OUTAGE = 3;
/** In an older outage few probes succeed, so waiting for each would only delay refusals. */
const YOUNG_OUTAGE_MS = 15_000;
const REFUSAL_BURST = 10;

/** The breaker's state machine: who may pass, when to probe, and how fast to refuse. */
export class Circuit {
  readonly record: TrackRecord;
  readonly routes = new Routes();
  /** Set by a fleet that opens the circuit, until it closes: whether other members find that a route is failing. */
  failsElsewhere: ((route: string) => boolean) | undefined;
  readonly #environment: Environment;
  readonly #makeBreaker: DependencyBreakerFactory;
  readonly #onChange: () => void;
  #breaker: Breaker;
  #phase: CircuitState = 'closed';
  #epoch = 0;
  #probeAt = 0;
  #probes = 0;
  /** When the probe that is under way began. */
  #probingSince: number | undefined;
  #outageSince = 0;
  #ceilingMs = 0;
  /** The first few routes that have failed in this run. `undefined` stands for the whole dependency. */
  #failingRoutes = new Set<string | undefined>();
  #refusalGapMs = 0;
  #refusedUntil = 0;
  #lastRefusalAt = -Infinity;

  constructor(
    makeBreaker: DependencyBreakerFactory,
    environment: Environment,
    record: TrackRecord,
    onChange: () => void,
  ) {
    this.record = record;
    this.#environment = environment;
    this.#makeBreaker = makeBreaker;
    this.#onChange = onChange;
    this.#breaker = makeBreaker(environment, record);
  }

  get phase(): CircuitState {
    return this.#phase;
  }

  /** When the next probe may go. Infinity while isolated. */
  get probeAt(): number {
    return this.#probeAt;
  }

  get isIsolated(): boolean {
    return this.#probeAt === Infinity;
  }

  /** Whether `giveUp` can open it. */
  get opensOnGiveUp(): boolean {
    return !!this.#breaker.openOn;
  }

  /** Whether ordinary attempts at this route are refused. One that has been working is not. */
  blocks(route: string | undefined): boolean {
    if (this.#phase === 'closed') return false;
    if (route === undefined || this.isIsolated) return true;
    // What the route itself has done comes first. The other routes and members speak only for one that is not known.
    if (this.failsElsewhere?.(route)) return this.routes.isBroken(route) ?? true;
    const failing = this.#failingRoutes;
    return (
      this.routes.isBroken(route, this.#breaker.minFailures) ??
      (failing.has(route) || failing.has(undefined) || failing.size >= ROUTES_IN_OUTAGE)
    );
  }

  /** Lets the attempt through if it is not blocked, or as a probe if one is due. */
  admit(route: string | undefined): Stamp | undefined {
    if (this.#probingSince !== undefined && this.#hasProbeOutlivedFailures()) this.close();
    if (!this.blocks(route)) return { epoch: this.#epoch, probe: undefined };
    const now = this.#environment.clock.now();
    if (now < this.#probeAt) return;
    const stamp = { epoch: this.#phase === 'open' ? this.#epoch + 1 : this.#epoch, probe: ++this.#probes };
    this.#probingSince ??= now;
    this.#become('half-open', now + this.#maxOpenMs());
    return stamp;
  }

  /** For how long a call that is not let through should wait for the probe that is under way. 0 if it should not. */
  verdictDueInMs(): number {
    if (this.#probingSince === undefined || !this.#breaker.isAdaptive) return 0;
    const now = this.#environment.clock.now();
    // After a pause, what is known of the failures is stale.
    const hasPaused = this.#probingSince - this.#lastRefusalAt > MAX_OPEN_MS;
    const isHopeful = this.record.failureMs < SHORTEST_PROOF_MS && now - this.#outageSince < YOUNG_OUTAGE_MS;
    return hasPaused || isHopeful ? Math.max(0, this.#probingSince + SHORTEST_PROOF_MS - now) : 0;
  }

  /** Whether a refusal now keeps within twice the rate at which the failing calls came. */
  mayRefuse(): boolean {
    const now = this.#environment.clock.now();
    const until = Math.max(this.#refusedUntil, now) + this.#refusalGapMs;
    const isAllowed = until - now < (REFUSAL_BURST + 0.5) * this.#refusalGapMs;
    if (isAllowed) this.#refusedUntil = until;
    this.#lastRefusalAt = now;
    return isAllowed;
  }

  /** `isUnreachable` is for a failure, such as a refused connection, that is the whole dependency's and not its route's. */
  report(
    { stamp, isRetry, startedAt }: Pass,
    outcome: Outcome,
    route: string | undefined,
    isUnreachable: boolean,
  ): void {
    const isCurrent = stamp.epoch === this.#epoch;
    const failed = outcome === 'failure';
    if (outcome === 'success') this.#noteSuccess(startedAt, route);
    else if (outcome !== 'ignored')
      this.record.addFailure(startedAt, failed && isCurrent && !isRetry && this.#phase === 'closed');
    if (failed && route !== undefined) this.routes.addFailure(route);
    if (!isCurrent) return;
    if (failed) this.#noteFailingRoute(isUnreachable ? undefined : route);

    if (outcome === 'ignored' || outcome === 'throttled') {
      if (stamp.probe === this.#probes) this.probeNow();
    } else if (stamp.probe) {
      if (failed) this.open();
      else this.close();
    } else if (this.#phase === 'closed' && this.#breaker.record(failed, isRetry, startedAt ?? 0)) {
      this.open();
    }
  }

  /** The call of this failed attempt has given up. */
  giveUp({ stamp }: Pass, reason: string): void {
    const opens = (this.#breaker.openOn as string[] | undefined)?.includes(reason);
    if (opens && this.#phase === 'closed' && stamp.epoch === this.#epoch) this.open();
  }

  /** Opens it, or after a failed probe opens it again. */
  open(): void {
    const now = this.#environment.clock.now();
    if (this.#phase === 'closed') {
      const { run, runStartedAt } = this.record;
      this.#outageSince = run ? runStartedAt : now;
      // Refusals may come twice as fast as the failing calls did, or one each millisecond if that rate is unknown.
      const failureGapMs = run ? (now - runStartedAt) / run : 0;
      this.#refusalGapMs = failureGapMs ? failureGapMs / 2 : 1;
      this.#refusedUntil = now;
      this.#ceilingMs = 0;
      // A rule may open without a run of failures, for slow calls.
      if (!this.#failingRoutes.size && !this.failsElsewhere) this.#failingRoutes.add(undefined);
      this.#breaker = this.#makeBreaker(this.#environment, this.record);
    }
    this.#probingSince = undefined;
    this.#become('open', now + this.#nextGapMs(now));
  }

  /** Makes the next probe due at once. */
  probeNow(): void {
    this.#probingSince = undefined;
    this.#probeAt = this.#environment.clock.now();
  }

  isolate(): void {
    this.#epoch++;
    this.#probingSince = undefined;
    this.#become('open', Infinity);
  }

  close(): void {
    this.#epoch++;
    this.#probingSince = undefined;
    this.#failingRoutes.clear();
    this.failsElsewhere = undefined;
    this.record.forgetRun();
    this.#breaker = this.#makeBreaker(this.#environment, this.record);
    this.#become('closed', 0);
  }

  #noteSuccess(startedAt: number | undefined, route: string | undefined): void {
    this.record.addSuccess(startedAt);
    if (route !== undefined) this.routes.addSuccess(route);
    if (this.#failingRoutes.size && this.#phase === 'closed') this.#failingRoutes.clear();
  }

  /** Once the circuit is open, a further route must show for itself that it is broken. */
  #noteFailingRoute(route: string | undefined): void {
    if (this.#failingRoutes.size >= ROUTES_IN_OUTAGE) return;
    if (this.#phase === 'closed' || route === undefined || this.routes.isBroken(route, this.#breaker.minFailures))
      this.#failingRoutes.add(route);
  }

  /** Where a success takes 30 s, waiting for the probe's would add 30 s to every outage. */
  #hasProbeOutlivedFailures(): boolean {
    const { failureMs, successMs } = this.record;
    const proofMs = Math.max(SHORTEST_PROOF_MS, OUTLIVES_FAILURES * failureMs);
    const runningMs = this.#environment.clock.now() - (this.#probingSince as number);
    return !!this.#breaker.isAdaptive && successMs > proofMs && runningMs >= proofMs;
  }

  #maxOpenMs(): number {
    return Math.max(this.#breaker.maxOpenMs ?? MAX_OPEN_MS, this.#breaker.openMs ?? OPEN_MS);
  }

  #nextGapMs(now: number): number {
    const { isAdaptive, openMs = OPEN_MS } = this.#breaker;
    const jitter = (1 + this.#environment.random()) / 2;
    // A quiet client that probed with every call would spare its server nothing.
    const shortestMs = Math.max(SHORTEST_GAP_MS, CALLS_PER_PROBE * this.record.gapMs);
    if (isAdaptive)
      return jitter * Math.min(MAX_OPEN_MS, Math.max(shortestMs, (now - this.#outageSince) * SHARE_OF_OUTAGE));
    this.#ceilingMs = Math.min(Math.max(2 * this.#ceilingMs, openMs), this.#maxOpenMs());
    return Math.max(openMs, jitter * this.#ceilingMs);
  }

  #become(phase: CircuitState, probeAt: number): void {
    this.#probeAt = probeAt;
    if (phase === this.#phase) return;
    this.#phase = phase;
    this.#epoch++;
    this.#onChange();
  }
}
