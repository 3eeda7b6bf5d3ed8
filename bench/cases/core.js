import { createFetch, createPolicy, retry } from '../../dist/esm/index.js';
import { cockatielPolicy } from '../peers.js';

const work = async () => 1;
const readSignal = async ({ signal }) => signal.aborted;
const stubFetch = async () => new Response(null);
const URL = 'http://127.0.0.1/items/1';
const post = () => ({ method: 'POST', body: '{"amount":100}', headers: { 'content-type': 'application/json' } });

export const cases = {
  bare: () => work,
  run() {
    const policy = createPolicy();
    return () => policy.run(work);
  },
  async 'cockatiel retry + breaker'() {
    const policy = await cockatielPolicy();
    return () => policy.execute(work);
  },
  cancellable() {
    const [policy, { signal }] = [createPolicy(), new AbortController()];
    return () => policy.run(work, { signal });
  },
  async 'cockatiel, which only passes it on'() {
    const [policy, { signal }] = [await cockatielPolicy(), new AbortController()];
    return () => policy.execute(work, signal);
  },
  timeout() {
    const policy = createPolicy({ timeoutMs: 1000 });
    return () => policy.run(work);
  },
  async opossum() {
    const { default: CircuitBreaker } = await import('opossum');
    const breaker = new CircuitBreaker(work, { timeout: 1000 });
    return () => breaker.fire();
  },
  signal() {
    const policy = createPolicy({ timeoutMs: 1000 });
    return () => policy.run(readSignal);
  },
  async 'cockatiel retry + breaker + timeout'() {
    const policy = await cockatielPolicy({ timeoutMs: 1000 });
    return () => policy.execute(readSignal);
  },
  retry: () => () => retry(work, { maxAttempts: 4 }),
  async 'p-retry'() {
    const { default: pRetry } = await import('p-retry');
    return () => pRetry(work, { retries: 3 });
  },
  async 'async-retry'() {
    const { default: asyncRetry } = await import('async-retry');
    return () => asyncRetry(work, { retries: 3 });
  },
  stub: () => stubFetch,
  get() {
    const fetch = createFetch({ fetch: stubFetch });
    return () => fetch(URL);
  },
  async ky() {
    const client = (await import('ky')).default.create({ fetch: stubFetch });
    return () => client(URL);
  },
  post() {
    const fetch = createFetch({ fetch: stubFetch });
    return () => fetch(URL, post());
  },
  async 'ky POST'() {
    const client = (await import('ky')).default.create({ fetch: stubFetch });
    return () => client(URL, post());
  },
};

const ROWS = [
  { title: '`policy.run`', bare: 'bare', ours: 'run', peers: ['cockatiel retry + breaker'] },
  { title: 'With `timeoutMs`', bare: 'bare', ours: 'timeout', peers: ['opossum'] },
  { title: '`retry(fn, options)`', bare: 'bare', ours: 'retry', peers: ['p-retry', 'async-retry'] },
  { title: '`createFetch`, GET', bare: 'stub', ours: 'get', peers: ['ky'], target: 0.25 },
];

export const rows = [
  ...ROWS.flatMap((row) => [1, 100, 100_000].map((inFlight) => ({ ...row, inFlight }))),
  {
    title: 'With a `signal` for each call',
    bare: 'bare',
    ours: 'cancellable',
    peers: ['cockatiel, which only passes it on'],
  },
  { title: '`createFetch`, POST', bare: 'stub', ours: 'post', peers: ['ky POST'], target: 0.25 },
  {
    title: 'With `timeoutMs`, reading the signal',
    bare: 'bare',
    ours: 'signal',
    peers: ['cockatiel retry + breaker + timeout'],
  },
];
