import type { Random } from '../../control/system.js';
import type { Plan, Reply, Server, SimulatedRequest, World } from '../scenario.js';

export const UNAVAILABLE: Reply = { status: 503 };
/** Traffic runs this long before a fault. */
export const CALM_MS = 2000;
export const TRAFFIC = { clients: 10, callsPerSecond: 100 };

/** Calm, a fault of `faultMs`, and then `afterMs` in which to recover. */
export function trafficWithFault(
  numbers: typeof TRAFFIC & { faultMs: number; afterMs?: number },
): Omit<Plan, 'server'> {
  const { clients, callsPerSecond, faultMs, afterMs = 0 } = numbers;
  return {
    clients,
    load: { callsPerSecond, durationMs: CALM_MS + faultMs + afterMs },
    fault: { fromMs: CALM_MS, toMs: CALM_MS + faultMs },
  };
}

export const failingIf =
  (fails: (request: SimulatedRequest, random: Random) => boolean) =>
  ({ random }: World): Server =>
  (request) =>
    fails(request, random) ? UNAVAILABLE : undefined;

/** Accepts `rate` requests in each `perMs`, by fixed windows. */
export const limitedTo = (rate: number, perMs: number, refusal: Reply) => (): Server => {
  const limit = Math.ceil(rate);
  const windowMs = rate ? (perMs * limit) / rate : perMs;
  let window = 0;
  let used = 0;
  return ({ now }) => {
    if (Math.floor(now / windowMs) > window) [window, used] = [Math.floor(now / windowMs), 0];
    return ++used > limit ? refusal : undefined;
  };
};

export const standardNormal = (random: Random): number =>
  Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random());

export const count = (value: number): string => value.toLocaleString('en-US');
export const percent = (share: number): string => `${Number((100 * share).toPrecision(6))}%`;
export const duration = (ms: number): string => (ms < 1000 ? `${ms} ms` : `${count(ms / 1000)} s`);
