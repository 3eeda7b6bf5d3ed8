import { Idempotency } from '@node-idempotency/core';
import { MemoryStorageAdapter } from '@node-idempotency/storage-adapter-memory';
import { RedisStorageAdapter } from '@node-idempotency/storage-adapter-redis';
import { createClient } from 'redis';
import { redisStore } from '../../dist/esm/adapters/redis.js';
import { createIdempotency, memoryStore } from '../../dist/esm/idempotency/index.js';
import { startRedis } from '../../test/support/services.js';

const line = (index) => ({
  sku: `sku-${index}`,
  quantity: 1 + (index % 7),
  priceCents: 1299,
  note: 'gift wrap, no receipt',
});
const order = (lines) => ({
  customer: 'cus_123',
  currency: 'eur',
  amount: 4200,
  lines: Array.from({ length: lines }, (_, index) => line(index)),
});
/** The request's body, which the response echoes. */
const BODIES = { small: order(0), '1 kB': order(12), '1 MB': order(12_500) };
const UNLIMITED = { maxKeys: Infinity, maxBytes: Infinity };

let count = 0;
const newKey = () => `9b1deb4d-3b7d-4bad-9bdd-${1e11 + count++}`;

const ours = (store) => {
  const { run } = createIdempotency({ store, storeTimeoutMs: 60_000 });
  return (key, body) => run({ key, scope: 'user-1', payload: body }, async () => body);
};

const peer = (storage) => {
  const idempotency = new Idempotency(storage);
  return async (key, body) => {
    const req = { method: 'POST', path: '/orders', headers: { 'idempotency-key': key }, body };
    return (await idempotency.onRequest(req)) ?? idempotency.onResponse(req, { body });
  };
};

async function onRedis(connect) {
  const { url, stop } = await startRedis();
  return Object.assign(await connect(url), { close: stop });
}

const RUNNERS = {
  bare: () => async (_, body) => body,
  memory: () => ours(memoryStore(UNLIMITED)),
  '@node-idempotency/core': () => peer(new MemoryStorageAdapter()),
  redis: () =>
    onRedis(async (url) =>
      ours(
        redisStore(
          await createClient({ url })
            .on('error', () => {})
            .connect(),
        ),
      ),
    ),
  '@node-idempotency/core on Redis': () =>
    onRedis(async (url) => {
      const storage = new RedisStorageAdapter({ url });
      await storage.connect();
      return peer(storage);
    }),
};

export const cases = Object.fromEntries(
  Object.entries(RUNNERS).map(([name, makeRunner]) => [
    name,
    async ({ size, isReplay }) => {
      const run = await makeRunner();
      if (isReplay) await run('replayed', BODIES[size]);
      const call = () => run(isReplay ? 'replayed' : newKey(), BODIES[size]);
      return Object.assign(call, { close: run.close, batchSize: size === '1 MB' ? 1 : 500 });
    },
  ]),
);

const sized = (title, row) =>
  Object.keys(BODIES).map((size) => ({
    title: `${title}, ${size} body`,
    size,
    inFlight: size === '1 MB' ? 4 : 100,
    ...row,
  }));

export const rows = [
  ...sized('Idempotent first request, memory', { bare: 'bare', ours: 'memory', peers: ['@node-idempotency/core'] }),
  {
    title: 'Idempotent replay, memory, small body',
    size: 'small',
    isReplay: true,
    bare: 'bare',
    ours: 'memory',
    peers: ['@node-idempotency/core'],
  },
  ...sized('Idempotent first request, Redis', {
    bare: 'bare',
    ours: 'redis',
    peers: ['@node-idempotency/core on Redis'],
  }),
];

/** Counts the commands that reach a real Redis. */
export async function report() {
  const { url, stop } = await startRedis();
  const client = await createClient({ url }).connect();
  const storage = new RedisStorageAdapter({ url });
  await storage.connect();
  let trips = 0;
  const counting = (target) =>
    new Proxy(target, {
      get:
        (_, method) =>
        (...args) =>
          ++trips && target[method](...args),
    });
  const runners = {
    secondwind: ours(redisStore({ eval: counting(client).eval }, { lossy: true })),
    '@node-idempotency/core': peer(counting(storage)),
  };
  const lines = [];
  for (const [name, run] of Object.entries(runners)) {
    const counts = [];
    for (const _ of ['first', 'replay']) {
      trips = 0;
      await run('key', BODIES.small);
      counts.push(trips);
    }
    lines.push(`Store round trips, ${name}: ${counts[0]} for a first request, ${counts[1]} for a replay`);
  }
  await Promise.all([client.quit(), storage.disconnect()]);
  await stop();
  return lines;
}
