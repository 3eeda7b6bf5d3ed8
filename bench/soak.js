// Usage: npm run soak [-- calls]. Mixed calls on the real clock, under a 256 MB heap. Fails on anything left behind.
import assert from 'node:assert/strict';
import { getEventListeners, once } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { Agent, fetch as undiciFetch } from 'undici';
import { retryInterceptor } from '../dist/esm/adapters/undici/index.js';
import { createFetch, createPolicy, retry } from '../dist/esm/index.js';
import { seededRandom } from '../dist/esm/testing/index.js';

const CALLS = Number(process.argv[2] ?? 5e6);
const WORKERS = 500;
const ROUNDS = 10;
const random = seededRandom();
const longLived = new AbortController().signal;
const endings = {};
const counts = { origins: 0, hedges: 0, timeouts: 0, socketRequests: 0 };
process.on('warning', (warning) => assert.fail(warning));

function onEvent(event) {
  const ending = event.type === 'success' ? 'success' : event.reason;
  if (ending) endings[ending] = (endings[ending] ?? 0) + 1;
  if (event.type === 'hedge') counts.hedges++;
  if (event.error?.name === 'TimeoutError') counts.timeouts++;
}

/** Mostly a success, and now and then a transient or a permanent failure, a straggler or a hang. */
async function work() {
  const luck = random();
  if (luck < 0.05) throw Object.assign(new Error('down'), { status: luck < 0.04 ? 503 : 404 });
  if (luck < 0.06) await (luck < 0.055 ? sleep(10) : new Promise(() => {}));
  return {};
}

const server = createServer((req, res) => {
  const luck = random();
  counts.socketRequests++;
  if (luck < 0.02) req.socket.destroy();
  else if (luck > 0.03) res.writeHead(luck < 0.1 ? 503 : 200).end(Buffer.alloc(luck < 0.04 ? 200_000 : 100));
}).listen(0, '127.0.0.1');
await once(server, 'listening');
const url = `http://127.0.0.1:${server.address().port}/`;

const agent = new Agent();

function mixOfCalls() {
  const quick = { baseDelayMs: 2, timeoutMs: 30, onEvent };
  const plain = createPolicy({ ...quick, signal: longLived });
  const hedged = createPolicy({ ...quick, hedge: { delayMs: 5 }, targets: [1, 2, 3], maxConcurrent: 200 });
  // These origins are only names: nothing is sent to them.
  const stubbed = createFetch({ ...quick, fetch: () => work().then(() => new Response(null)) });
  const overSockets = { ...quick, timeoutMs: 1000, hedge: { delayMs: 300 } };
  const real = createFetch({ ...overSockets, fetch: undiciFetch });
  const intercepted = agent.compose(retryInterceptor(overSockets));

  return (index) => {
    if (index % 5 === 0)
      return stubbed(`http://${counts.origins++}.invalid/`, { signal: index % 50 ? null : longLived });
    if (index % 500 === 1)
      return real(url, { dispatcher: agent, signal: longLived }).then((response) => response.arrayBuffer());
    if (index % 500 === 2)
      return undiciFetch(url, { dispatcher: intercepted }).then((response) => response.arrayBuffer());
    if (index % 50 === 3) {
      const controller = new AbortController();
      setTimeout(() => controller.abort(), 3 * random());
      return plain.run(({ signal }) => sleep(2, {}, { signal }).then(work), { signal: controller.signal });
    }
    if (index % 5 === 4) return retry(work, { ...quick, deadlineMs: 50, signal: longLived });
    return (index % 2 ? plain : hedged).run(work);
  };
}

async function settledHeapMb() {
  for (let round = 0; round < 5; round++) await sleep(20).then(() => globalThis.gc());
  return Math.round(process.memoryUsage().heapUsed / 1e5) / 10;
}

const heaps = [];
let call = mixOfCalls();
let next = 0;
for (let round = 1; round <= ROUNDS; round++) {
  async function worker() {
    while (next < (CALLS * round) / ROUNDS) await call(next++).catch(() => {});
  }
  await Promise.all(Array.from({ length: WORKERS }, worker));
  heaps.push(await settledHeapMb());
}

// A connection that still has a request on it would hold this up.
await Promise.race([
  agent.close(),
  once(AbortSignal.timeout(5000), 'abort').then(() => assert.fail('a socket is stuck')),
]);
await once(server.close(), 'close');
// A policy keeps its last failure, and through that perhaps one call's link to the signal.
call = undefined;
await settledHeapMb();
const left = process.getActiveResourcesInfo().filter((name) => /Timeout|TCP/.test(name));
const listeners = getEventListeners(longLived, 'abort').length;
console.log({ calls: next, seconds: Math.round(process.uptime()), ...counts, endings, heaps, left, listeners });
assert.deepEqual([left, listeners], [[], 0]);
assert.equal(
  Object.values(endings).reduce((sum, count) => sum + count),
  next,
);
assert(heaps.at(-1) < 1.1 * Math.max(...heaps.slice(0, ROUNDS / 2)), 'the heap grows');
