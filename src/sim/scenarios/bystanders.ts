// One thing is broken, and what counts is how the healthy calls beside it fare.
import { defineScenario } from '../scenario.js';
import { CONNECTION_REFUSED, count, duration, percent, trafficWithFault, WARM_UP_MS } from './parts.js';

/** A run of failures looks like an outage, unless the policy remembers the successes between them. */
const brokenTenant = defineScenario({
  name: 'broken-tenant',
  numbers: { clients: 1, callsPerSecond: 40, faultMs: 300_000, afterMs: 30_000, brokenShare: 0.95 },
  describe: ({ brokenShare, faultMs }) =>
    `One tenant makes ${percent(brokenShare)} of the calls, and they all fail for ${duration(faultMs)}. Only the other tenants' calls count`,
  plan: (numbers) => ({
    ...trafficWithFault(numbers, WARM_UP_MS),
    counts: (key) => key >= numbers.brokenShare,
    server: () => (request) => (request.inFault && request.key < numbers.brokenShare ? { status: 500 } : undefined),
  }),
  goals: { success: { min: 0.95 } },
});

/** Waiting to retry is not free: each waiting call holds a worker that a healthy request needs. */
const workerPool = defineScenario({
  name: 'worker-pool',
  numbers: { clients: 1, callsPerSecond: 200, faultMs: 30_000, afterMs: 15_000, workers: 50, localShare: 0.5 },
  describe: ({ workers, faultMs, localShare }) =>
    `${count(workers)} workers depend on a server that is down for ${duration(faultMs)}. Only the ${percent(localShare)} of calls that do not need it count`,
  plan: (numbers) => ({
    ...trafficWithFault(numbers, WARM_UP_MS),
    pool: { workers: numbers.workers, patienceMs: 1000, localShare: numbers.localShare },
    counts: (key) => key < numbers.localShare,
    server: () => (request) => (request.inFault ? CONNECTION_REFUSED : undefined),
  }),
  goals: { success: { min: 0.93 } },
});

export const bystanderScenarios = { 'broken-tenant': brokenTenant, 'worker-pool': workerPool };
