import type { Circuit, Pass } from '../control/circuit.js';

/** A target, with a circuit of its own. */
export interface Replica {
  readonly circuit: Circuit;
  readonly target: unknown;
  inFlight: number;
  /** It has asked to be left alone until then. */
  restsUntil: number;
}

/** Leave to make one attempt. It is settled once, with what the attempt showed. */
export interface Permit extends Pass {
  readonly type: 'permit';
  /** A `retry` holds a token of the budget. A `paced` one needs none, since the throttle bounds it. */
  readonly kind: 'first' | 'retry' | 'paced' | 'hedge';
  readonly circuit: Circuit;
  readonly replica: Replica | undefined;
}
