import { EventEmitter } from 'node:events';
import { createClient } from 'redis';
import { retryContext } from '../../dist/esm/adapters/express/index.js';
import { redisFleet } from '../../dist/esm/adapters/redis.js';
import { createPolicy } from '../../dist/esm/index.js';
import { runFleet } from '../../test/fleet/scenario.js';
import { startRedis } from '../../test/support/services.js';

const work = async () => 1;

/** A request whose handler makes one call, without the sockets, whose cost would drown what is measured. */
function requestThrough(middleware, method) {
  const policy = createPolicy();
  return () => {
    const req = Object.assign(new EventEmitter(), { method, headers: { 'x-deadline-ms': '5000' } });
    const res = Object.assign(new EventEmitter(), { writableEnded: false });
    return new Promise((resolve) => middleware(req, res, () => resolve(policy.run(work)))).then(() => {
      res.writableEnded = true;
      res.emit('close');
    });
  };
}

export const cases = {
  bare: () => work,
  'the same without `fleet`'() {
    const policy = createPolicy();
    return () => policy.run(work);
  },
  async fleet() {
    const { url, stop } = await startRedis();
    const policy = createPolicy({ name: 'bench', fleet: redisFleet(await createClient({ url }).connect()) });
    return Object.assign(() => policy.run(work), { close: stop });
  },
  request: ({ method }) => requestThrough((_req, _res, next) => next(), method),
  context: ({ method }) => requestThrough(retryContext(), method),
};

export const rows = [
  { title: '`policy.run` with `fleet`', bare: 'bare', ours: 'fleet', peers: ['the same without `fleet`'], target: 1.2 },
  ...['GET', 'POST'].map((method) => ({
    title: `\`retryContext\`, a ${method} with one call`,
    method,
    bare: 'request',
    ours: 'context',
  })),
];

export async function report() {
  const { url, stop } = await startRedis();
  const lines = [];
  for (const redisUrl of [url, undefined]) {
    const { load, backMs } = await runFleet({
      redisUrl,
      name: 'bench',
      seconds: 38,
      fails: (ms) => ms > 3000 && ms < 33_000,
    });
    lines.push(
      `A 30 s outage ${redisUrl ? 'with' : 'without'} a fleet: load ${load(3000, 33_000).toFixed(2)}, back in ${backMs(33_000)} ms`,
    );
  }
  await stop();
  return lines;
}
