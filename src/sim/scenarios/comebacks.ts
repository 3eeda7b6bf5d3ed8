// The server has come back, and the policy has to notice.
import { defineScenario } from '../scenario.js';
import { CONNECTION_REFUSED, count, duration, trafficWithFault, UNAVAILABLE, WARM_UP_MS } from './parts.js';

/** A breaker that opened long ago knows nothing of the present, and one probe does not serve a whole burst. */
const lateBurst = defineScenario({
  name: 'late-burst',
  numbers: { clients: 40, burst: 20, gapMs: 600_000, faultMs: 1_800_000 },
  describe: ({ clients, burst, gapMs, faultMs }) =>
    `${count(clients)} clients send ${count(burst)} calls at once, about every ${duration(gapMs)}. Only the calls after an outage of ${duration(faultMs)} count`,
  plan({ clients, burst, gapMs, faultMs }) {
    const fault = { fromMs: gapMs, toMs: gapMs + faultMs };
    const durationMs = fault.toMs + 2 * gapMs;
    return {
      clients,
      load: { callsPerSecond: (1000 * burst) / gapMs, durationMs, burst },
      fault,
      measure: { fromMs: fault.toMs, toMs: durationMs },
      server: () => (request) => (request.inFault ? CONNECTION_REFUSED : undefined),
    };
  },
  goals: { success: { min: 0.99 } },
});

/** A breaker that waits for its probe to finish adds a whole call's length to the outage. */
const slowOutage = defineScenario({
  name: 'slow-outage',
  numbers: { clients: 5, callsPerSecond: 4, faultMs: 60_000, afterMs: 90_000, successMs: 30_000 },
  describe: ({ faultMs, successMs }) =>
    `The server refuses new calls for ${duration(faultMs)}, and a success takes ${duration(successMs)}`,
  plan: (numbers) => ({
    // The warm-up is long enough for each client to have seen how slow a success is.
    ...trafficWithFault(numbers, WARM_UP_MS + 2 * numbers.successMs),
    normalMs: numbers.successMs + 5000,
    server: () => (request) => (request.inFault ? UNAVAILABLE : { latencyMs: numbers.successMs }),
  }),
  goals: { backMs: { max: 10_000 } },
});

/** Each spell of health is short, so a policy that is slow to close its breaker misses much of it. */
const crashLoop = defineScenario({
  name: 'crash-loop',
  numbers: { clients: 2, callsPerSecond: 50, faultMs: 160_000, afterMs: 15_000, downMs: 8000, upMs: 8000 },
  describe: ({ downMs, upMs, faultMs }) =>
    `For ${duration(faultMs)}, the server is down for ${duration(downMs)} and up for ${duration(upMs)} in turn`,
  plan(numbers) {
    const isDown = (now: number): boolean => (now - WARM_UP_MS) % (numbers.downMs + numbers.upMs) < numbers.downMs;
    return {
      ...trafficWithFault(numbers, WARM_UP_MS),
      server: () => (request) => (request.inFault && isDown(request.now) ? CONNECTION_REFUSED : undefined),
    };
  },
  goals: { success: { min: 0.48 }, load: { max: 1.5 } },
});

export const comebackScenarios = { 'late-burst': lateBurst, 'slow-outage': slowOutage, 'crash-loop': crashLoop };
