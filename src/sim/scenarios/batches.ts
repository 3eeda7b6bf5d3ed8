// Work that is all there at the start.
import type { PolicyOptions } from '../../engine/policy-options.js';
import { UNGUARDED } from '../policies.js';
import { defineScenario } from '../scenario.js';
import { CALM_MS, count, duration, failingIf, limitedTo, percent, standardNormal, UNAVAILABLE } from './parts.js';

const TOO_MANY = { status: 429, headers: { 'retry-after': '1' } };

const failOnce = defineScenario({
  name: 'fail-once',
  numbers: { calls: 100 },
  describe: ({ calls }) => `One client makes ${count(calls)} parallel calls, and each fails once`,
  plan: ({ calls }) => ({ load: { calls, workers: calls }, server: failingIf(({ attempt }) => attempt === 1) }),
  goals: { success: { min: 1 } },
});

const rateLimit = defineScenario({
  name: 'rate-limit',
  numbers: { calls: 100, workers: 100, limit: 20 },
  describe: ({ calls, workers, limit }) =>
    `${count(workers)} workers make ${count(calls)} calls against a limit of ${count(limit)}/s, with Retry-After: 1`,
  plan: ({ calls, workers, limit }) => ({ load: { calls, workers }, server: limitedTo(limit, 1000, TOO_MANY) }),
  goals: { success: { min: 0.98 } },
  rivals: { throttle: { throttle: true } },
});

const badItems = defineScenario({
  name: 'bad-items',
  numbers: { calls: 5000, workers: 10, failureShare: 0.25 },
  describe: ({ calls, workers, failureShare }) =>
    `${count(workers)} workers share ${count(calls)} items, of which ${percent(failureShare)} always fail`,
  plan: ({ calls, workers, failureShare }) => ({
    load: { calls, workers },
    server: failingIf(({ key }) => key < failureShare),
  }),
  goals: { success: { min: 0.73 }, tookMs: { max: 100_000 } },
});

const batchOutage = defineScenario({
  name: 'batch-outage',
  numbers: { calls: 5000, workers: 10, faultMs: 10_000 },
  describe: ({ calls, workers, faultMs }) =>
    `${count(workers)} workers share ${count(calls)} items, and the server is down for ${duration(faultMs)}`,
  plan: ({ calls, workers, faultMs }) => ({
    load: { calls, workers },
    fault: { fromMs: CALM_MS, toMs: CALM_MS + faultMs },
    server: failingIf(({ inFault }) => inFault),
  }),
  goals: { success: { min: 0.95 } },
});

const badRun = defineScenario({
  name: 'bad-run',
  numbers: { calls: 5000, badCalls: 15 },
  describe: ({ calls, badCalls }) => `One worker has ${count(calls)} items, with ${count(badCalls)} bad ones in a row`,
  plan: ({ calls, badCalls }) => ({
    load: { calls, workers: 1 },
    server: failingIf(({ call }) => call >= calls / 50 && call < calls / 50 + badCalls),
  }),
  goals: { success: { min: 0.99 } },
});

const herd = defineScenario({
  name: 'herd',
  numbers: { clients: 1000, capacity: 1000 },
  describe: ({ clients, capacity }) =>
    `${count(clients)} clients call at once, and the server takes ${count(capacity / 10)} in any tenth of a second`,
  plan: ({ clients, capacity }) => ({
    clients,
    load: { calls: clients, workers: 1 },
    server: limitedTo(capacity / 10, 100, UNAVAILABLE),
  }),
  goals: { success: { min: 0.99 } },
});

const contender = (options: PolicyOptions): PolicyOptions => ({
  ...UNGUARDED,
  maxAttempts: Infinity,
  baseDelayMs: 10,
  maxDelayMs: 2000,
  ...options,
});

/** The model of AWS's "Exponential Backoff And Jitter": read a version, and write if it is unchanged. */
const contention = defineScenario({
  name: 'contention',
  numbers: { clients: 50, runs: 100 },
  describe: ({ clients }) => `${count(clients)} clients each need one optimistic write to the same row`,
  plan: ({ clients, runs }) => ({
    clients,
    runs,
    load: { calls: clients, workers: 1 },
    server({ clock, random }) {
      const legMs = (): number => Math.abs(10 + 2 * standardNormal(random));
      let version = 0;
      return async () => {
        await clock.sleep(legMs());
        const read = version;
        await clock.sleep(legMs() + legMs());
        const isStale = read !== version;
        if (!isStale) version++;
        return { latencyMs: legMs(), code: isStale ? '40001' : undefined };
      };
    },
  }),
  rivals: {
    'endless, no backoff': contender({ baseDelayMs: 0 }),
    'endless, no jitter': contender({ jitter: 'none' }),
    'endless, equal jitter': contender({ jitter: 'equal' }),
    'endless, full jitter': contender({ jitter: 'full' }),
    'endless, decorrelated': contender({ jitter: 'decorrelated', baseDelayMs: 5 }),
  },
});

export const batchScenarios = {
  'fail-once': failOnce,
  'rate-limit': rateLimit,
  'bad-items': badItems,
  'batch-outage': batchOutage,
  'bad-run': badRun,
  herd,
  contention,
};
