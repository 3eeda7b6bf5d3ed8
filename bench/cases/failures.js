// The paths that a call takes when things go wrong, and what it costs to get ready.
import { cockatielFactory } from '../peers.js';

const ours = () => import('../../dist/esm/index.js');
const ignore = () => {};
/** Made once, so that its stack does not drown what is measured. */
const RESET = Object.assign(new Error('socket hang up'), { code: 'ECONNRESET' });
const $response = {
  statusCode: 503,
  headers: { 'content-type': 'text/plain', date: new Date().toUTCString(), 'retry-after': '1' },
};
const BUSY = Object.assign(new Error('busy'), { $metadata: { httpStatusCode: 503 }, $response });
const down = async () => Promise.reject(RESET);

function failingTwice() {
  let attempts = 0;
  return async () => {
    if (++attempts < 3) throw RESET;
  };
}

/** Each retries with a fixed wait. */
const RETRIERS = {
  async policy(delayMs) {
    const { run } = (await ours()).createPolicy({ backoff: () => delayMs, budget: { burst: 1e9 } });
    return run;
  },
  async cockatiel(delayMs) {
    const { ConstantBackoff, handleAll, retry } = await import('cockatiel');
    const policy = retry(handleAll, { maxAttempts: 3, backoff: new ConstantBackoff(delayMs) });
    return (work) => policy.execute(work);
  },
  async 'p-retry'(minTimeout) {
    const { default: pRetry } = await import('p-retry');
    return (work) => pRetry(work, { retries: 3, minTimeout, factor: 1 });
  },
  async 'async-retry'(minTimeout) {
    const { default: asyncRetry } = await import('async-retry');
    return (work) => asyncRetry(work, { retries: 3, minTimeout, factor: 1, randomize: false });
  },
};

/** The heap that each of 100,000 calls holds once `settleMs` have passed. */
async function bytesEach(call, settleMs = 0) {
  const heap = () => globalThis.gc() ?? process.memoryUsage().heapUsed;
  const before = heap();
  const calls = Array.from({ length: 100_000 }, call);
  await new Promise((resolve) => setTimeout(resolve, settleMs));
  await new Promise((resolve) => setTimeout(resolve, settleMs));
  return (heap() - before) / calls.length;
}

async function importNs(name) {
  // The first import of all pays for the loader.
  await import('data:text/javascript,');
  const startedAt = performance.now();
  await import(name);
  return (performance.now() - startedAt) * 1e6;
}

const forEachRetrier = (suffix, make) =>
  Object.fromEntries(Object.entries(RETRIERS).map(([name, retrier]) => [`${name}${suffix}`, () => make(retrier)]));

export const cases = {
  none: () => 0,
  idle: () => async () => {},
  'by hand': () => async () => {
    const work = failingTwice();
    for (let attempt = 0; attempt < 3; attempt++) await work().catch(ignore);
  },
  ...forEachRetrier('', async (retrier) => {
    const run = await retrier(1);
    return () => run(failingTwice());
  }),

  async refused() {
    const policy = (await ours()).createPolicy({ breaker: { minFailures: 1, minDurationMs: 0, openMs: 60_000 } });
    await policy.run(down).catch(ignore);
    return () => policy.run(down).catch(ignore);
  },
  async 'cockatiel retry + breaker'() {
    const { BrokenCircuitError, ConsecutiveBreaker, circuitBreaker, handleAll, handleWhen, retry, wrap } = await import(
      'cockatiel'
    );
    const policy = wrap(
      retry(
        handleWhen((error) => !(error instanceof BrokenCircuitError)),
        { maxAttempts: 3 },
      ),
      circuitBreaker(handleAll, { halfOpenAfter: 60_000, breaker: new ConsecutiveBreaker(1) }),
    );
    return () => policy.execute(down).catch(ignore);
  },
  async opossum() {
    const breaker = new (await import('opossum')).default(down, { resetTimeout: 60_000 });
    breaker.open();
    return () => breaker.fire().catch(ignore);
  },

  async classify({ isResponse }) {
    const { classify } = await ours();
    return async () => classify(isResponse ? BUSY : RESET);
  },
  async 'the AWS SDK'({ isResponse }) {
    const { getRetryAfterHint, isThrottlingError, isTransientError } = await import('@smithy/core/retry');
    const error = isResponse ? BUSY : RESET;
    return async () => [isThrottlingError(error), isTransientError(error), getRetryAfterHint(error.$response)];
  },

  async build() {
    const { createPolicy } = await ours();
    return async () => createPolicy({ maxAttempts: 4, timeoutMs: 1000 });
  },
  async 'cockatiel retry + breaker + timeout'() {
    const build = await cockatielFactory({ timeoutMs: 1000 });
    return async () => build();
  },

  import: () => importNs('../../dist/esm/index.js'),
  'all of cockatiel': () => importNs('cockatiel'),
  ky: () => importNs('ky'),

  ...forEachRetrier(' waiting', async (retrier) => {
    const run = await retrier(600_000);
    return bytesEach(() => run(down));
  }),
  async queued() {
    const { run } = (await ours()).createPolicy({ baseDelayMs: 0, breaker: false, budget: { maxWaitMs: 600_000 } });
    return bytesEach(() => run(({ attempt }) => (attempt > 1 ? new Promise(ignore) : down())), 500);
  },
};

const PEERS = ['cockatiel', 'p-retry', 'async-retry'];
const waiting = {
  bare: 'none',
  peers: PEERS.map((name) => `${name} waiting`),
  inFlight: 100_000,
  unit: 'B',
  target: 1.5,
};
const classifying = { bare: 'idle', ours: 'classify', peers: ['the AWS SDK'], inFlight: 1 };

export const rows = [
  ...[1, 100, 100_000].flatMap((inFlight) => [
    { title: 'Fails twice, then succeeds', bare: 'by hand', ours: 'policy', peers: PEERS, inFlight, batchSize: 100 },
    {
      title: 'Refused by an open breaker',
      bare: 'idle',
      ours: 'refused',
      target: 1,
      peers: ['cockatiel retry + breaker', 'opossum'],
      inFlight,
    },
  ]),
  { title: '`classify`, a network error', ...classifying },
  { title: '`classify`, a 503 with `Retry-After`', ...classifying, isResponse: true },
  { title: '`createPolicy`', bare: 'idle', ours: 'build', peers: ['cockatiel retry + breaker + timeout'], inFlight: 1 },
  {
    title: 'Importing `secondwind`',
    bare: 'none',
    ours: 'import',
    peers: ['all of cockatiel', 'ky'],
    inFlight: 1,
    unit: 'ms',
  },
  { title: 'Memory of a call in backoff', ours: 'policy waiting', ...waiting },
  { title: 'Memory of a call that waits for a token', ours: 'queued', ...waiting },
];
