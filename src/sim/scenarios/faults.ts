// Steady traffic that meets a fault.
import { defineScenario, type Goals, type Plan } from '../scenario.js';
import { CALM_MS, count, duration, failingIf, percent, TRAFFIC, trafficWithFault, UNAVAILABLE } from './parts.js';

/** A lasting fault is measured once budgets and breakers have settled: from 15 s to 30 s, unless its length is changed. */
function lasting(numbers: typeof TRAFFIC & { faultMs: number }): Omit<Plan, 'server'> {
  const toMs = CALM_MS + numbers.faultMs;
  return {
    ...trafficWithFault(numbers),
    fault: { fromMs: CALM_MS, toMs: Infinity },
    measure: { fromMs: Math.max(CALM_MS, toMs / 2), toMs },
  };
}

const flaky = (name: string, failureShare: number, goals: Goals) =>
  defineScenario({
    name,
    numbers: { ...TRAFFIC, faultMs: 28_000, failureShare },
    describe: (numbers) => `${percent(numbers.failureShare)} of attempts fail at random`,
    plan: (numbers) => ({
      ...lasting(numbers),
      server: failingIf(({ inFault }, random) => inFault && random() < numbers.failureShare),
    }),
    goals,
  });

const down = (name: string, own: { faultMs: number } & Partial<typeof TRAFFIC>, goals: Goals) =>
  defineScenario({
    name,
    numbers: { ...TRAFFIC, ...own, afterMs: 12_000 },
    describe: ({ faultMs, clients, callsPerSecond }) =>
      `The server is down for ${duration(faultMs)}, under ${count(clients)} clients at ${count(callsPerSecond)}/s each`,
    plan: (numbers) => ({ ...trafficWithFault(numbers), server: failingIf(({ inFault }) => inFault) }),
    goals,
  });

const chain = (name: string, layers: number) =>
  defineScenario({
    name,
    numbers: { clients: 1, callsPerSecond: 10, faultMs: 10_000, afterMs: 12_000, layers },
    describe: (numbers) =>
      `A chain of ${numbers.layers} retrying layers calls a server that is down for ${duration(numbers.faultMs)}`,
    plan: (numbers) => ({
      ...trafficWithFault(numbers),
      layers: numbers.layers,
      server: failingIf(({ inFault }) => inFault),
    }),
    goals: { load: { max: 1.15 } },
  });

const slowBlip = defineScenario({
  name: 'slow-blip',
  numbers: { ...TRAFFIC, faultMs: 2000, afterMs: 12_000, successMs: 3000 },
  describe: ({ faultMs, successMs }) =>
    `The server is down for ${duration(faultMs)}, and a success takes ${duration(successMs)}`,
  plan: (numbers) => ({
    ...trafficWithFault(numbers),
    normalMs: numbers.successMs + 1000,
    server: () => (request) => (request.inFault ? UNAVAILABLE : { latencyMs: numbers.successMs }),
  }),
  goals: { success: { min: 0.99 } },
});

const deadShard = defineScenario({
  name: 'dead-shard',
  numbers: { ...TRAFFIC, faultMs: 28_000, failureShare: 0.25 },
  describe: ({ failureShare }) => `${percent(failureShare)} of keys always fail`,
  plan: (numbers) => ({
    ...lasting(numbers),
    server: failingIf(({ inFault, key }) => inFault && key < numbers.failureShare),
  }),
  goals: { success: { min: 0.74 }, load: { max: 1.12 } },
});

const overload = defineScenario({
  name: 'overload',
  numbers: { ...TRAFFIC, faultMs: 10_000, afterMs: 45_000, capacity: 1250, slowdown: 4, timeoutMs: 1000 },
  describe: ({ slowdown, faultMs }) =>
    `A busy queue is ${slowdown}× slower for ${duration(faultMs)}, and still serves the requests that time out`,
  plan: (numbers) => ({
    ...trafficWithFault(numbers),
    options: { timeoutMs: numbers.timeoutMs },
    server({ random }) {
      const serviceMs = 1000 / numbers.capacity;
      let freeAt = 0;
      return ({ now }) => {
        freeAt = Math.max(freeAt, now);
        freeAt += freeAt >= CALM_MS && freeAt < CALM_MS + numbers.faultMs ? serviceMs * numbers.slowdown : serviceMs;
        return { latencyMs: freeAt - now + 10 + 20 * random() };
      };
    },
  }),
  goals: { backMs: { max: 5000 } },
});

export const faultScenarios = {
  'fail-5': flaky('fail-5', 0.05, { success: { min: 0.9995 }, load: { max: 1.06 } }),
  'fail-20': flaky('fail-20', 0.2, { success: { min: 0.995 }, load: { max: 1.3 } }),
  'fail-50': flaky('fail-50', 0.5, { success: { min: 0.53 }, load: { max: 1.15 } }),
  'short-blip': down('short-blip', { faultMs: 300 }, { success: { min: 0.99 }, peak: { max: 1.6 } }),
  blip: down('blip', { faultMs: 2000 }, { success: { min: 0.99 }, load: { max: 1.15 }, peak: { max: 1.6 } }),
  'slow-blip': slowBlip,
  outage: down('outage', { faultMs: 30_000 }, { load: { max: 0.15 }, backMs: { max: 3000 }, immediate: { min: 0.95 } }),
  'dead-shard': deadShard,
  overload,
  'tiny-clients': down('tiny-clients', { faultMs: 30_000, clients: 1000, callsPerSecond: 1 }, { load: { max: 0.15 } }),
  'chain-3': chain('chain-3', 3),
  'chain-5': chain('chain-5', 5),
};
