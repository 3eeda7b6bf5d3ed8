import { once } from 'node:events';
import { DelayedError, Queue, UnrecoverableError, Worker } from 'bullmq';
import { createFetch, PermanentError, retry } from 'secondwind';
import { jobKey, withRetries } from 'secondwind/bullmq';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { coded, down, never, withStatus } from '../support/helpers.js';
import { serve } from '../support/server.js';
import { hasRedis, startRedis } from '../support/services.js';

describe.skipIf(!hasRedis)('withRetries', () => {
  let redis;
  let worker;
  let queues = 0;
  beforeAll(async () => {
    redis = await startRedis();
  });
  afterAll(() => redis?.stop());

  /** Runs one job until it has ended, or is put off for over a second. Gives it as Redis holds it. */
  async function play(processor, options, jobOptions) {
    const connection = { host: '127.0.0.1', port: redis.port };
    const queue = new Queue(`q${++queues}`, { connection });
    worker = new Worker(queue.name, withRetries(processor, { baseDelayMs: 2, maxAttempts: 3, ...options }), {
      connection,
    });
    const own = worker;
    onTestFinished(() => Promise.all([own.close(true), queue.close()]));
    const ended = new Promise((resolve) => {
      worker.on('completed', resolve).on('failed', (job) => (job.finishedOn || job.delay > 1000) && resolve(job));
    });
    const { id } = await queue.add('send', {}, jobOptions);
    const inWorker = await ended;
    const job = await queue.getJob(id);
    return Object.assign(job, { state: await job.getState(), isLast: inWorker.attemptsMade >= inWorker.opts.attempts });
  }

  test('retries with our backoff, under one key, and reports one ending', async () => {
    const [keys, events] = [new Set(), []];
    const onEvent = ({ type, delayMs }) => events.push(delayMs ?? type);
    const job = await play((own) => keys.add(jobKey(own)) && (own.attemptsMade < 2 ? down() : 'sent'), {
      jitter: 'none',
      onEvent,
    });
    expect([job.state, job.returnvalue, job.attemptsMade, keys.size]).toEqual(['completed', 'sent', 3, 1]);
    expect(events).toEqual(['attempt', 'failure', 2, 'attempt', 'failure', 4, 'attempt', 'success']);
  });

  const unsafe = () => retry(down, { idempotent: false });

  test.each([
    ['a transient failure', down, 3],
    ['what an inner retry gave up on', () => retry(down, { baseDelayMs: 0 }), 3],
    ['a marked 5xx', () => Promise.reject(withStatus(503, { 'x-should-retry': 'false' })), 3],
    ['a failing response', () => new Response(null, { status: 503 }), 3],
    ['a timeout', never, 3, { timeoutMs: 20 }],
    ["a failure, by the job's own limit", down, 5, {}, { attempts: 5 }],
    ['a failure that was not applied', () => Promise.reject(coded('ECONNREFUSED')), 3, { idempotent: false }],
    ['a permanent failure', () => Promise.reject(withStatus(404)), 1, {}, { attempts: 5 }],
    [
      'a PermanentError around a transient one',
      () => retry(down, { maxAttempts: 1 }).catch((cause) => Promise.reject(new PermanentError('no', { cause }))),
      1,
    ],
    ['an UnrecoverableError', () => Promise.reject(new UnrecoverableError()), 1],
    ['an unknown outcome', down, 1, { idempotent: false }],
    ['an unsafe inner call', () => unsafe().catch((cause) => Promise.reject(new Error('failed', { cause }))), 1],
    [
      'an unsafe inner call that times out',
      (_, __, signal) => retry(never, { idempotent: false, signal }),
      1,
      { timeoutMs: 20 },
    ],
    ['a result that cannot be stored', () => 1n, 1],
    ['a deadline that has passed', down, 1, { deadlineMs: 0 }],
    ['a wait past the deadline', down, 1, { deadlineMs: 60_000, backoff: () => 60_000 }],
  ])('after %s, fails the job in the end', async (_, processor, attempts, options = {}, jobOptions = {}) => {
    expect(await play(processor, options, jobOptions)).toMatchObject({
      state: 'failed',
      attemptsMade: attempts,
      isLast: true,
    });
  });

  test('a write is sent again under its own key, and not under an automatic one', async () => {
    const { url, requests } = await serve('drop');
    const fetch = createFetch({ maxAttempts: 1, autoKey: { origins: [url] } });
    await play(() => fetch(url, { method: 'POST' }));
    expect(requests).toHaveLength(1);
    await play((job) => fetch(url, { method: 'POST', headers: { 'Idempotency-Key': jobKey(job) } }));
    expect(requests).toHaveLength(4);
  });

  test("leaves a server's long wait to BullMQ", async () => {
    const { url } = await serve([429, { 'retry-after': '600' }]);
    const job = await play(() => createFetch()(url));
    expect([job.state, job.failedReason, job.isLast, job.delay >= 600_000]).toEqual([
      'delayed',
      'HTTP 429',
      false,
      true,
    ]);
  });

  test('an unsafe inner call that is cancelled with a reason is not repeated', async () => {
    const cancelled = (job, _, signal) =>
      retry(() => never(worker.cancelJob(job.id, 'user')), { idempotent: false, signal });
    expect(await play(cancelled)).toMatchObject({ state: 'failed', attemptsMade: 1, failedReason: 'user' });
  });

  test('a processor may still delay its own job', async () => {
    const job = await play(async (own, token) => {
      if (own.attemptsStarted > 1) return 'later';
      await own.moveToDelayed(Date.now() + 10, token);
      throw new DelayedError();
    });
    expect(job).toMatchObject({ state: 'completed', attemptsMade: 1 });
  });

  test('a job that is not safe to repeat does not run again after its worker has stalled', async () => {
    const options = { connection: { host: '127.0.0.1', port: redis.port }, lockDuration: 100, stalledInterval: 100 };
    const queue = new Queue('stalling', options);
    let runs = 0;
    const processor = withRetries(() => ++runs && never(), { idempotent: false });
    const first = new Worker(queue.name, processor, options);
    await queue.add('pay', {});
    await expect.poll(() => runs).toBe(1);
    await first.close(true);
    const second = new Worker(queue.name, processor, options);
    onTestFinished(() => Promise.all([second.close(true), queue.close()]));
    expect([(await once(second, 'failed'))[1].message, runs]).toEqual([
      expect.stringContaining('not safe to repeat'),
      1,
    ]);
  });
});
