// Whether retries help depends on whether the server has room for them, which a client cannot see.
import { defineScenario, type Reply } from '../scenario.js';
import { count, duration, percent, trafficWithFault, WARM_UP_MS } from './parts.js';

const BAD_GATEWAY: Reply = { status: 502, latencyMs: 5 };

/** The same generous budget rescues `bad-deploy` and brings down `cascade`. */
const GENEROUS = { 'budget ratio 1': { budget: { ratio: 1 } } };

/** No client sees enough failures to hold back, and together their retries keep the queue too long to be of use. */
const stalledQueue = defineScenario({
  name: 'stalled-queue',
  numbers: { clients: 500, callsPerSecond: 0.14, faultMs: 10_000, afterMs: 180_000, capacity: 100, timeoutMs: 1000 },
  describe: ({ clients, faultMs }) =>
    `A queue under ${count(clients)} quiet clients stops for ${duration(faultMs)}, and then still serves the requests that timed out`,
  plan: (numbers) => ({
    ...trafficWithFault(numbers, WARM_UP_MS),
    options: { timeoutMs: numbers.timeoutMs },
    server() {
      let freeAt = 0;
      return ({ now, inFault }) => {
        const resumesAt = inFault ? WARM_UP_MS + numbers.faultMs : now;
        freeAt = Math.max(freeAt, resumesAt) + 1000 / numbers.capacity;
        return { latencyMs: freeAt - now };
      };
    },
  }),
  goals: { backMs: { max: 60_000 } },
});

/** A replica crashes when its mean load over this long is above its capacity, so it survives a brief surge. */
const STRAIN_MS = 10_000;

/** Retries move the dead replicas' traffic to the survivors, and each one that crashes adds its share to the rest. */
const cascade = defineScenario({
  name: 'cascade',
  numbers: { clients: 10, callsPerSecond: 10, faultMs: 20_000, afterMs: 60_000, capacity: 30, restartMs: 15_000 },
  describe: ({ faultMs, capacity, restartMs }) =>
    `Two of five replicas are dead for ${duration(faultMs)}, and any that gets over ${count(capacity)} requests/s crashes for ${duration(restartMs)}`,
  plan: (numbers) => ({
    ...trafficWithFault(numbers, WARM_UP_MS),
    server() {
      const rotation = [true, false, true, false, false].map((dies) => ({ dies, upAt: 0, arrivals: [] as number[] }));
      let turn = 0;
      return ({ now, inFault }) => {
        const replica = rotation[turn++ % rotation.length];
        if (!replica || (inFault && replica.dies) || now < replica.upAt) return BAD_GATEWAY;
        replica.arrivals = [...replica.arrivals.filter((at) => at > now - STRAIN_MS), now];
        if (replica.arrivals.length <= (numbers.capacity * STRAIN_MS) / 1000) return undefined;
        replica.upAt = now + numbers.restartMs;
        return BAD_GATEWAY;
      };
    },
  }),
  goals: { success: { min: 0.58 }, backMs: { max: 3000 } },
  rivals: GENEROUS,
});

/** The healthy pods have room to spare, so here a retry that the budget refuses is a call lost for nothing. */
const badDeploy = defineScenario({
  name: 'bad-deploy',
  numbers: { clients: 2, callsPerSecond: 50, faultMs: 60_000, afterMs: 15_000, rolloutMs: 20_000, badShare: 0.5 },
  describe: ({ badShare, rolloutMs, faultMs }) =>
    `A broken release reaches ${percent(badShare)} of the pods in ${duration(rolloutMs)}, and is rolled back after ${duration(faultMs)}`,
  plan(numbers) {
    const badShareAt = (now: number): number => numbers.badShare * Math.min(1, (now - WARM_UP_MS) / numbers.rolloutMs);
    return {
      ...trafficWithFault(numbers, WARM_UP_MS),
      server:
        ({ random }) =>
        ({ now, inFault }) =>
          inFault && random() < badShareAt(now) ? BAD_GATEWAY : undefined,
    };
  },
  // No retry gets 58%.
  goals: { success: { min: 0.65 } },
  rivals: GENEROUS,
});

export const capacityScenarios = { 'stalled-queue': stalledQueue, cascade, 'bad-deploy': badDeploy };
