import type { BreakerFactory } from './breaker.js';
import type { Outcome } from './budget.js';
import type { Environment } from './system.js';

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
  readonly startedAt: number;
}

/** The breaker's state machine: who may pass, when to probe, and how fast to refuse. */
export interface Circuit {
  readonly phase: CircuitState;
  /** When the next probe may go. Infinity while isolated. */
  readonly probeAt: number;
  /** Whether `giveUp` can open it. */
  readonly opensOnGiveUp: boolean;
  /** Whether ordinary attempts are refused: none while closed, and only the failing paths while they are few. */
  blocks(path: string | undefined): boolean;
  /** Lets the attempt through if it is not blocked, or as a probe if one is due. */
  admit(path: string | undefined): Stamp | undefined;
  /** Whether a refusal now keeps within twice the rate at which the failing calls came. */
  mayRefuse(): boolean;
  /** A failure without a path, such as a refused connection, is the whole dependency's. */
  report(pass: Pass, outcome: Outcome, path?: string): void;
  /** The call of this failed attempt has given up. */
  giveUp(pass: Pass, reason: string): void;
}

/** A circuit whose state is kept in this process. */
export interface LocalCircuit extends Circuit {
  phase: CircuitState;
  probeAt: number;
  isolate(): void;
  close(): void;
}

export const OPEN_MS = 500;
export const MAX_OPEN_MS = 2000;

/** So many failing paths take the whole origin down. */
const PATHS_IN_OUTAGE = 3;
const REFUSAL_BURST = 10;

export function createCircuit(
  makeBreaker: BreakerFactory,
  environment: Environment,
  onChange: () => void,
): LocalCircuit {
  const { clock, random } = environment;
  let breaker = makeBreaker(environment);
  const openMs = breaker.openMs ?? OPEN_MS;
  const maxOpenMs = Math.max(breaker.maxOpenMs ?? MAX_OPEN_MS, openMs);
  let epoch = 0;
  let probes = 0;
  let ceilingMs = 0;
  let failures = 0;
  let firstFailureAt = 0;
  let failingPaths: (string | undefined)[] = [];
  let refusedPaths = failingPaths;
  let isAllDown = false;
  let refusalGapMs = 0;
  let refusedUntil = 0;

  function become(phase: CircuitState, probeAt: number): void {
    circuit.probeAt = probeAt;
    if (phase === circuit.phase) return;
    circuit.phase = phase;
    epoch++;
    onChange();
  }

  /** The paths that are still allowed start with a clean record. */
  function refuse(paths: typeof failingPaths): void {
    failingPaths = refusedPaths = paths;
    breaker = makeBreaker(environment);
  }

  function open(): void {
    const now = clock.now();
    ceilingMs = Math.min(2 * ceilingMs, maxOpenMs);
    if (circuit.phase === 'closed') {
      ceilingMs = openMs;
      refusalGapMs = (failures && (now - firstFailureAt) / failures / 2) || 1;
      refusedUntil = now;
      // A rule may open without a run of failures, for slow calls.
      isAllDown ||= !failingPaths.length;
      refuse(failingPaths);
    }
    become('open', now + Math.max(openMs, (ceilingMs * (1 + random())) / 2));
  }

  const circuit: LocalCircuit = {
    phase: 'closed',
    probeAt: 0,
    opensOnGiveUp: !!breaker.openOn,

    blocks: (path) => circuit.phase !== 'closed' && (isAllDown || refusedPaths.includes(path)),

    admit(path) {
      if (!circuit.blocks(path)) return { epoch, probe: undefined };
      if (clock.now() < circuit.probeAt) return;
      const stamp = { epoch: circuit.phase === 'open' ? epoch + 1 : epoch, probe: ++probes };
      become('half-open', clock.now() + maxOpenMs);
      return stamp;
    },

    mayRefuse() {
      const now = clock.now();
      const until = Math.max(refusedUntil, now) + refusalGapMs;
      const isAllowed = until - now < (REFUSAL_BURST + 0.5) * refusalGapMs;
      if (isAllowed) refusedUntil = until;
      return isAllowed;
    },

    report({ stamp: { epoch: admittedIn, probe }, isRetry, startedAt }, outcome, path) {
      const failed = outcome === 'failure';
      if (admittedIn !== epoch) return;
      if (failed) {
        if (!isRetry && !failures++) firstFailureAt = clock.now();
        failingPaths = [...new Set([...failingPaths, path])].slice(0, PATHS_IN_OUTAGE);
        isAllDown = !path || failingPaths.length === PATHS_IN_OUTAGE;
      } else if (outcome === 'success') {
        failures = 0;
        failingPaths = refusedPaths;
      } else {
        if (probe === probes) circuit.probeAt = clock.now();
        return;
      }
      if (probe) failed ? open() : circuit.close();
      else if (breaker.record(failed, isRetry, startedAt)) {
        circuit.phase === 'closed' ? open() : refuse(failingPaths);
      }
    },

    giveUp(pass, reason) {
      const opens = (breaker.openOn as string[] | undefined)?.includes(reason);
      if (opens && circuit.phase === 'closed' && pass.stamp.epoch === epoch) open();
    },

    isolate() {
      isAllDown = true;
      epoch++;
      become('open', Infinity);
    },

    close() {
      failures = 0;
      epoch++;
      refuse([]);
      become('closed', 0);
    },
  };
  return circuit;
}
