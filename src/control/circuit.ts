import type { Breaker, BreakerFactory } from './breaker.js';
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
  /** Counted from 1. */
  readonly ordinal: number;
  readonly startedAt: number;
}

/** The breaker's state machine: who may pass, when to probe, and how fast to refuse. */
export interface Circuit {
  phase: CircuitState;
  epoch: number;
  /** When the next probe may go. Infinity while isolated. */
  probeAt: number;
  breaker: Breaker;
  /** Whether ordinary attempts are refused: none while closed, and only the failing paths while they are few. */
  blocks(path: string | undefined): boolean;
  /** Lets the attempt through if it is not blocked, or as a probe if one is due. */
  admit(pass: Pass, path: string | undefined): boolean;
  /** Whether a refusal now keeps within twice the rate at which the failing calls came. */
  mayRefuse(): boolean;
  /** A failure without a path, such as a refused connection, is the whole dependency's. */
  report(pass: Pass, outcome: Outcome, path?: string): void;
  open(): void;
  isolate(): void;
  close(): void;
}

/** So many failing paths take the whole origin down. */
const PATHS_IN_OUTAGE = 3;
const REFUSAL_BURST = 10;

export function createCircuit(makeBreaker: BreakerFactory, environment: Environment, onChange: () => void): Circuit {
  const { clock, random } = environment;
  const breaker = makeBreaker(environment);
  const openMs = breaker.openMs ?? 500;
  const maxOpenMs = Math.max(breaker.maxOpenMs ?? 2000, openMs);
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
    circuit.epoch++;
    onChange();
  }

  /** The paths that are still allowed start with a clean record. */
  function refuse(paths: typeof failingPaths): void {
    failingPaths = refusedPaths = paths;
    circuit.breaker = makeBreaker(environment);
  }

  const circuit: Circuit = {
    phase: 'closed',
    epoch: 0,
    probeAt: 0,
    breaker,

    blocks: (path) => circuit.phase !== 'closed' && (isAllDown || refusedPaths.includes(path)),

    admit(pass, path) {
      pass.epoch = circuit.epoch;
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

    report({ epoch, probe, ordinal, startedAt }, outcome, path) {
      const failed = outcome === 'failure';
      if (epoch !== circuit.epoch) return;
      if (failed) {
        if (ordinal < 2 && !failures++) firstFailureAt = clock.now();
        failingPaths = [...new Set([...failingPaths, path])].slice(0, PATHS_IN_OUTAGE);
        isAllDown = !path || failingPaths.length === PATHS_IN_OUTAGE;
      } else if (outcome === 'success') {
        failures = 0;
        failingPaths = refusedPaths;
      } else {
        if (probe === probes) circuit.probeAt = clock.now();
        return;
      }
      if (probe) failed ? circuit.open() : circuit.close();
      else if (circuit.breaker.record(failed, ordinal > 1, startedAt)) {
        circuit.phase === 'closed' ? circuit.open() : refuse(failingPaths);
      }
    },

    open() {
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
    },

    isolate() {
      isAllDown = true;
      circuit.epoch++;
      become('open', Infinity);
    },

    close() {
      failures = 0;
      circuit.epoch++;
      refuse([]);
      become('closed', 0);
    },
  };
  return circuit;
}
