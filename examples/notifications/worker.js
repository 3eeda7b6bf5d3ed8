// Delivers webhooks. Quick retries happen in the process, and the slow ones on BullMQ, where they outlive it.
import { Worker } from 'bullmq';
import { createFetch } from 'secondwind';
import { jobKey, withRetries } from 'secondwind/bullmq';

const fetch = createFetch({ maxAttempts: 2, timeoutMs: 5000, throttle: true });

async function deliver(job, _token, signal) {
  const response = await fetch(job.data.url, {
    method: 'POST',
    headers: { 'Content-Type': 'application/json', 'Idempotency-Key': jobKey(job) },
    body: JSON.stringify(job.data.payload),
    signal,
  });
  await response.body?.cancel();
  if (!response.ok) throw new Error(`the receiver answered ${response.status}`, { cause: response });
}

new Worker('notifications', withRetries(deliver), {
  connection: { host: '127.0.0.1', port: Number(process.env.REDIS_PORT) },
  concurrency: 20,
  // Short, so that the example need not wait BullMQ's 30 s for a dead worker's jobs.
  lockDuration: 2000,
  stalledInterval: 1000,
});
