import type { Random } from '../../control/system.js';
import type { Plan, Reply, Server, SimulatedRequest, World } from '../scenario.js';

export const UNAVAILABLE: Reply = { status: 503 };
export const CONNECTION_REFUSED: Reply = { code: 'ECONNREFUSED', latencyMs: 5 };
/** Traffic runs this long before a fault. */
export const CALM_MS = 2000;
/** Lighter traffic needs a longer calm, for each client to have seen the server healthy. */
export const WARM_UP_MS = 10_000;
export const TRAFFIC = { clients: 10, callsPerSecond: 100 };

/** Calm, a fault of `faultMs`, and then `afterMs` in which to recover. */
export function trafficWithFault(
  numbers: typeof TRAFFIC & { faultMs: number; afterMs?: number },
  calmMs = CALM_MS,
): Omit<Plan, 'server'> {
  const { clients, callsPerSecond, faultMs, afterMs = 0 } = numbers;
  return {
    clients,
    load: { callsPerSecond, durationMs: calmMs + faultMs + afterMs },
    fault: { fromMs: calmMs, toMs: calmMs + faultMs },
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

export function duration(ms: number): string {
  if (ms < 1000) return `${ms} ms`;
  return ms > 60_000 && ms % 60_000 === 0 ? `${count(ms / 60_000)} min` : `${count(ms / 1000)} s`;
}
