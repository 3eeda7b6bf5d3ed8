// Sends 300 webhooks, kills the worker midway, starts another, and checks that each was applied once.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Queue } from 'bullmq';
import { hasRedis, startRedis } from '../../test/support/services.js';
import { createReceiver } from './receiver.js';

const COUNT = 300;
const PATIENCE_MS = 120_000;

if (!hasRedis) throw new Error('This example starts a Redis of its own. On Debian: apt-get install redis-server');
const redis = await startRedis();
const startWorker = () =>
  fork(new URL('worker.js', import.meta.url), { env: { ...process.env, REDIS_PORT: redis.port } });
let worker = startWorker();

const applied = [];
const { app, faults } = createReceiver((id) => {
  if (applied.push(id) !== COUNT / 2) return;
  // It dies with this very request applied and unanswered.
  worker.kill('SIGKILL');
  worker = startWorker();
  console.log(`Killed the worker after ${applied.length} notifications, and started another`);
});
const server = app.listen(0, '127.0.0.1');
await once(server, 'listening');
const queue = new Queue('notifications', { connection: { host: '127.0.0.1', port: redis.port } });

try {
  const url = `http://127.0.0.1:${server.address().port}/hook`;
  await queue.addBulk(Array.from({ length: COUNT }, (_, id) => ({ name: 'notify', data: { url, payload: { id } } })));
  const giveUpAt = Date.now() + PATIENCE_MS;
  while ((await queue.getJobCountByTypes('completed', 'failed')) < COUNT && Date.now() < giveUpAt) await sleep(200);

  const [delivered, distinct] = [await queue.getCompletedCount(), new Set(applied).size];
  console.log(
    `The receiver limited ${faults.limited} requests, failed ${faults.failed} and dropped ${faults.dropped} answers`,
  );
  console.log(`${delivered} of ${COUNT} delivered; ${distinct} applied, ${applied.length - distinct} of them twice`);
  if (delivered !== COUNT || distinct !== COUNT || applied.length !== COUNT) process.exitCode = 1;
} finally {
  worker.kill();
  server.close().closeAllConnections();
  await queue.close();
  await redis.stop();
}
