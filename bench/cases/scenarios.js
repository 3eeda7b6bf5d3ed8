// The simulator's speed, and the peers' own code in its scenarios.
import { retryMiddleware } from '@smithy/middleware-retry';
import { StandardRetryStrategy } from '@smithy/util-retry';
import pRetry from 'p-retry';
import { CircuitOpenError, retry } from '../../dist/esm/index.js';
import { scenarios, simulate } from '../../dist/esm/sim/index.js';
import { cockatielFactory } from '../peers.js';

export const rows = [];

const cockatiel = await cockatielFactory();

/** Each makes the `run` of one client. */
const PEERS = {
  'p-retry': () => (operation) => pRetry(operation),
  cockatiel() {
    const policy = cockatiel();
    return (operation) =>
      policy
        .execute(operation)
        .catch((error) => Promise.reject(error.isBrokenCircuitError ? new CircuitOpenError() : error));
  },
  AWS() {
    const strategy = new StandardRetryStrategy(3);
    const middleware = retryMiddleware({ retryStrategy: async () => strategy, maxAttempts: async () => 3 });
    function asSdkError(error) {
      const $response = { statusCode: error.status ?? 0, headers: error.headers ?? {} };
      throw Object.assign(error, { $metadata: { httpStatusCode: error.status }, $response });
    }
    return async (operation) => {
      const send = () => operation().then((response) => ({ response, output: { $metadata: {} } }), asSdkError);
      return (await middleware(send, {})({ request: {} })).response;
    };
  },
};

/** The peers read the globals, so those follow the run's clock. All get the same timeout, from a single attempt of ours. */
async function simulatePeer(scenario, makeRun) {
  const globals = [
    [globalThis, 'setTimeout'],
    [globalThis, 'clearTimeout'],
    [Date, 'now'],
    [performance, 'now'],
    [Math, 'random'],
  ];
  const real = globals.map(([owner, name]) => owner[name]);
  const install = (values) => globals.map(([owner, name], index) => Object.assign(owner, { [name]: values[index] }));
  function policy({ clock, random, timeoutMs }) {
    install([(callback, ms = 0) => clock.setTimer(callback, ms), (cancel) => cancel?.(), clock.now, clock.now, random]);
    const run = makeRun();
    const bounded = (operation) => (timeoutMs ? retry(operation, { maxAttempts: 1, timeoutMs, clock }) : operation());
    return { run: (operation) => run(() => bounded(operation)) };
  }
  try {
    return await simulate(scenario, { policy });
  } finally {
    install(real);
  }
}

const time = (ms) => (ms === Infinity ? 'never' : `${Number((ms / 1000).toPrecision(3))} s`);

function summary({ goals }, { success, load, peak, backMs, tookMs }) {
  const percent = Math.floor(success * (success > 0.999 ? 1e4 : 1e3) + 1e-6) / (success > 0.999 ? 100 : 10);
  const parts = [`${percent}%`, `${load.toFixed(load < 10 ? 2 : 0)}×`, goals.peak && `peak ${peak.toFixed(1)}×`];
  return [...parts, goals.backMs && `back ${time(backMs)}`, goals.tookMs && time(tookMs)].filter(Boolean).join(', ');
}

async function speed(calls) {
  const startedAt = performance.now();
  let mostBytes = 0;
  const onProgress = () => {
    mostBytes = Math.max(mostBytes, process.memoryUsage().heapUsed);
  };
  const result = await simulate(scenarios['fail-20'], { numbers: { faultMs: calls - 2000 }, onProgress });
  return `${result.calls} simulated calls: ${time(performance.now() - startedAt)}, heap at most ${Math.round(mostBytes / 1e6)} MB`;
}

export async function report() {
  const lines = [await speed(1e5), await speed(1e6), await speed(1e7), ''];
  lines.push(`| Scenario | secondwind | ${Object.keys(PEERS).join(' | ')} |`, '|---|---|---|---|---|');
  for (const scenario of Object.values(scenarios).filter(({ name, goals }) => goals && !name.endsWith('replica'))) {
    const cells = [summary(scenario, await simulate(scenario))];
    for (const makeRun of Object.values(PEERS)) {
      cells.push(
        await simulatePeer(scenario, makeRun).then(
          (result) => summary(scenario, result),
          (error) => error.message,
        ),
      );
    }
    lines.push(`| \`${scenario.name}\` | ${cells.join(' | ')} |`);
  }
  return lines;
}
