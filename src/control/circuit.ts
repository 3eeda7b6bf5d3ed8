import type { BreakerFactory } from './breaker.js';
import type { Outcome } from './budget.js';
import type { Environment } from './system.js';

/** `closed` lets calls through, `open` refuses them, and `half-open` has let a probe go. */
export type CircuitState = 'closed' | 'open' | 'half-open';

/** What the circuit knows of one attempt. */
export interface Pass {
  /** The circuit's epoch at admission. A result from an earlier one changes nothing. */
  epoch: number;
  /** Which probe this is, if it is one. */
  probe: number | undefined;
  readonly isRetry: boolean | undefined;
  readonly startedAt: number;
}

/** The breaker's state machine: who may pass, when to probe, and how fast to refuse. */
export interface Circuit {
  readonly phase: CircuitState;
  /** When the next probe may go. Infinity while isolated. */
  readonly probeAt: number;
  /** Whether ordinary attempts are refused: none while closed, and only the failing paths while they are few. */
  blocks(path: string | undefined): boolean;
  /** Lets the attempt through if it is not blocked, or as a probe if one is due. */
  admit(pass: Pass, path: string | undefined): boolean;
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

    blocks: (path) => circuit.phase !== 'closed' && (isAllDown || refusedPaths.includes(path)),

    admit(pass, path) {
      pass.epoch = epoch;
      if (!circuit.blocks(path)) return true;
      if (clock.now() < circuit.probeAt) return false;
      pass.probe = ++probes;
      if (circuit.phase === 'open') pass.epoch++;
      become('half-open', clock.now() + maxOpenMs);
      return true;
    },

    mayRefuse() {
      const until = Math.max(refusedUntil, clock.now()) + refusalGapMs;
      const isAllowed = until - clock.now() < (REFUSAL_BURST + 0.5) * refusalGapMs;
      if (isAllowed) refusedUntil = until;
      return isAllowed;
    },

    report({ epoch: admittedIn, probe, isRetry, startedAt }, outcome, path) {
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
      else if (breaker.record(failed, !!isRetry, startedAt)) {
        circuit.phase === 'closed' ? open() : refuse(failingPaths);
      }
    },

    giveUp(pass, reason) {
      const opens = (breaker.openOn as string[] | undefined)?.includes(reason);
      if (opens && circuit.phase === 'closed' && pass.epoch === epoch) open();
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
