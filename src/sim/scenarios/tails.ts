// Slow attempts and bad replicas.
import type { Random } from '../../control/system.js';
import { defineScenario, type Reply } from '../scenario.js';
import { CALM_MS, count, duration, percent, standardNormal, trafficWithFault } from './parts.js';

/** Lognormal around 10 ms. A straggler is delayed a further 100 ms to `worstMs`. */
function latencyMs(random: Random, { stragglerShare, worstMs }: Record<'stragglerShare' | 'worstMs', number>): number {
  const usualMs = 10 * Math.exp(0.35 * standardNormal(random));
  return random() < stragglerShare ? usualMs + 100 + (worstMs - 100) * random() : usualMs;
}

const straggling = (name: string, slowdown: number) =>
  defineScenario({
    name,
    numbers: { clients: 1, callsPerSecond: 1000, faultMs: 30_000, stragglerShare: 0.01, worstMs: 1000, slowdown },
    describe: (numbers) =>
      `${percent(numbers.stragglerShare)} of attempts are up to ${duration(numbers.worstMs)} late${
        numbers.slowdown === 1 ? '' : `, and then everything is ${numbers.slowdown}× slower`
      }`,
    plan: (numbers) => ({
      ...trafficWithFault(numbers),
      server:
        ({ random }) =>
        ({ inFault }) => ({ latencyMs: latencyMs(random, numbers) * (inFault ? numbers.slowdown : 1) }),
    }),
    rivals: { hedge: { hedge: true } },
  });

const fanOut = defineScenario({
  name: 'fan-out',
  numbers: { callsPerSecond: 50, durationMs: 40_000, servers: 100, stragglerShare: 0.0005, worstMs: 2000 },
  describe: ({ servers, stragglerShare, worstMs }) =>
    `A call waits for ${count(servers)} servers, and ${percent(stragglerShare)} of attempts are up to ${duration(worstMs)} late`,
  plan: (numbers) => ({
    load: { callsPerSecond: numbers.callsPerSecond, durationMs: numbers.durationMs },
    fanOut: numbers.servers,
    measure: { fromMs: Math.min(CALM_MS, numbers.durationMs / 2), toMs: numbers.durationMs },
    server:
      ({ random }) =>
      () => ({ latencyMs: latencyMs(random, numbers) }),
  }),
  rivals: { hedge: { hedge: true }, 'hedge at p98': { hedge: { quantile: 0.98 } } },
});

const badReplica = (state: string, reply: Reply) =>
  defineScenario({
    name: `${state}-replica`,
    numbers: { clients: 1, callsPerSecond: 200, faultMs: 30_000, afterMs: 6000, timeoutMs: 200 },
    describe: ({ faultMs }) => `One of three replicas is ${state} for ${duration(faultMs)}`,
    plan: (numbers) => ({
      ...trafficWithFault(numbers),
      options: { targets: ['first', 'second', 'bad'], timeoutMs: numbers.timeoutMs },
      server: () => (request) => (request.inFault && request.target === 'bad' ? reply : undefined),
    }),
    goals: { success: { min: 0.999 } },
  });

export const tailScenarios = {
  stragglers: straggling('stragglers', 1),
  slowdown: straggling('slowdown', 3),
  'fan-out': fanOut,
  'dead-replica': badReplica('dead', { code: 'ECONNREFUSED', latencyMs: 0 }),
  'hanging-replica': badReplica('hanging', { latencyMs: Infinity }),
};
