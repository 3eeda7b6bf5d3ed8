import { setTimeout as sleep } from 'node:timers/promises';
import { createFetch } from 'secondwind';
import { startServer } from './server.js';

/** The loop that people write by hand: four tries, whatever went wrong. */
async function retryLoop(url, init) {
  for (let attempt = 1; attempt < 4; attempt++) {
    const response = await fetch(url, init).catch(() => undefined);
    if (response?.ok) return response;
    await response?.body?.cancel();
    await sleep(100);
  }
  return fetch(url, init);
}

const CLIENTS = { 'plain fetch': () => fetch, 'retry loop': () => retryLoop, secondwind: () => createFetch() };

function limitPerSecond(limit) {
  const used = [];
  return ({ elapsedMs }) => {
    const second = Math.floor(elapsedMs / 1000);
    used[second] = (used[second] ?? 0) + 1;
    return used[second] > limit && 'limited';
  };
}

const dropEveryFifth =
  () =>
  ({ count }) =>
    count % 5 === 0 && 'dropped';

const SCENARIOS = [
  {
    title: 'A 1 s blip',
    calls: 100,
    gapMs: 20,
    fault:
      () =>
      ({ elapsedMs }) =>
        elapsedMs < 1000 && 'down',
  },
  { title: 'A burst against a limit of 20/s', calls: 50, gapMs: 0, fault: () => limitPerSecond(20) },
  {
    title: 'POSTs dropped after the charge',
    calls: 50,
    gapMs: 20,
    fault: dropEveryFifth,
    init: () => ({ method: 'POST' }),
  },
  {
    title: 'The same, with an Idempotency-Key',
    calls: 50,
    gapMs: 20,
    fault: dropEveryFifth,
    init: (order) => ({ method: 'POST', headers: { 'Idempotency-Key': `order-${order}` } }),
  },
  { title: 'A 10 s outage', calls: 500, gapMs: 20, fault: () => () => 'down' },
];

async function play({ calls, gapMs, fault, init }, send) {
  const server = await startServer(fault());
  const outcomes = await Promise.all(
    Array.from({ length: calls }, async (_, order) => {
      await sleep(order * gapMs);
      const response = await send(`${server.url}/orders/${order}`, init?.(order)).catch(() => undefined);
      await response?.text();
      return response?.ok;
    }),
  );
  server.close();
  return [`${outcomes.filter(Boolean).length}/${calls}`, server.seen.requests, server.seen.duplicates];
}

const row = (label, cells) => console.log(label.padEnd(36) + cells.map((cell) => `${cell}`.padStart(19)).join(''));

console.log('Real requests to loopback servers that misbehave. This takes about 15 s.\n');
row('', ['calls succeeded', 'requests seen', 'duplicate charges']);
for (const [title, results] of SCENARIOS.map((scenario, index) => [
  scenario.title,
  // Staggered, so that one scenario's burst does not disturb another's timing.
  sleep(index * 500).then(() => Promise.all(Object.values(CLIENTS).map((client) => play(scenario, client())))),
])) {
  const rows = await results;
  console.log(title);
  for (const [index, name] of Object.keys(CLIENTS).entries()) row(`  ${name}`, rows[index]);
}
console.log(`
secondwind does not repeat a POST without a key: it reports the outcome as unknown, so nobody is charged twice.
In the outage its breaker opens after 3 s, and the server is left alone to recover.`);
