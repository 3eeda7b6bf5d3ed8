// Hedging and failover on real sockets.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { createFetch, createPolicy } from '../../dist/esm/index.js';
import { seededRandom } from '../../dist/esm/testing/index.js';

const work = async () => 1;

export const cases = {
  bare: () => work,
  policy({ options }) {
    const policy = createPolicy(options);
    return () => policy.run(work);
  },
};

export const rows = [{ hedge: true }, { targets: [1, 2, 3] }, { maxConcurrent: 1000 }, { throttle: true }].map(
  (options) => ({
    title: `\`policy.run\` with \`${Object.keys(options)}\``,
    options,
    bare: 'bare',
    ours: 'policy',
  }),
);

async function listen(handler, port = 0) {
  const server = createServer(handler);
  await once(server.listen(port, '127.0.0.1'), 'listening');
  const close = () => server.close().closeAllConnections();
  return { url: `http://127.0.0.1:${server.address().port}`, port: server.address().port, close };
}

/** Gives each call's time, or NaN if it failed. */
async function traffic(perSecond, seconds, send) {
  const startedAt = performance.now();
  const calls = [];
  const timed = async (at) => ((await send().catch(() => {}))?.ok ? performance.now() - at : Number.NaN);
  for (let index = 0; index < perSecond * seconds; index++) {
    const earlyMs = startedAt + (1000 * index) / perSecond - performance.now();
    if (earlyMs > 0) await sleep(earlyMs);
    calls.push(timed(performance.now()));
  }
  return Promise.all(calls);
}

async function stragglers(hedge) {
  const random = seededRandom();
  const normal = () => Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random());
  let slowdown = 1;
  let requests = 0;
  const server = await listen((_, res) => {
    requests++;
    const ms = 10 * Math.exp(0.35 * normal()) + (random() < 0.01 ? 100 + 900 * random() : 0);
    setTimeout(() => res.end(), ms * slowdown);
  });
  const fetch = createFetch({ hedge });
  const send = () => fetch(server.url);
  await traffic(500, 2, send);
  const phases = [];
  for (slowdown of [1, 3]) {
    requests = 0;
    const times = (await traffic(500, 30, send)).sort((a, b) => a - b);
    phases.push({ tailMs: times[Math.floor(times.length * 0.999)], extra: requests / times.length - 1 });
  }
  server.close();
  return phases;
}

async function badReplica(fault) {
  const answer = (_, res) => setTimeout(() => res.end(), 10);
  let isDown = true;
  const servers = [await listen(answer), await listen(answer), await listen((req, res) => isDown || answer(req, res))];
  const bad = servers[2];
  if (fault === 'dead') bad.close();
  const sent = [];
  const counting = (url, init) =>
    sent.push({ at: performance.now(), isBad: url.startsWith(bad.url) }) && fetch(url, init);
  const client = createFetch({ targets: servers.map(({ url }) => url), timeoutMs: 200, fetch: counting });
  const startedAt = performance.now();
  const times = await traffic(200, 20, () => client('/'));
  const late = sent.splice(0).filter(({ at }) => at > startedAt + 5000);
  isDown = false;
  if (fault === 'dead') servers[2] = await listen(answer, bad.port);
  const recoveredAt = performance.now();
  times.push(...(await traffic(200, 5, () => client('/'))));
  for (const { close } of servers) close();
  const percent = (part, whole) => `${((100 * part.length) / whole.length).toFixed(2)}%`;
  const backMs = Math.round(sent.filter(({ isBad }) => isBad)[9]?.at - recoveredAt);
  return `One of three replicas ${fault}: ${percent(times.filter(Number.isFinite), times)} succeed; it gets ${percent(
    late.filter(({ isBad }) => isBad),
    late,
  )} of attempts after 5 s, and its tenth ${backMs} ms after recovering`;
}

export async function report() {
  const [plain, hedged] = [await stragglers(false), await stragglers(true)];
  const lines = hedged.map(
    ({ tailMs, extra }, phase) =>
      `Stragglers${phase ? ', 3× slower' : ''}: p99.9 ${plain[phase].tailMs.toFixed(0)} ms, hedged ${tailMs.toFixed(0)} ms (${(plain[phase].tailMs / tailMs).toFixed(1)}×), for ${(100 * extra).toFixed(1)}% more requests`,
  );
  return [...lines, await badReplica('dead'), await badReplica('hanging')];
}
