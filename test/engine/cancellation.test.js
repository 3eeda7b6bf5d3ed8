import { AsyncLocalStorage } from 'node:async_hooks';
import { getEventListeners } from 'node:events';
import { createPolicy, DeadlineError, explain, retry, TimeoutError } from 'secondwind';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { coded, collectGarbage, down, never, rejection, runScript, times, track, virtual } from '../support/helpers.js';

afterEach(() => vi.useRealTimers());

describe('an abort', () => {
  const unknownOutcome = () => Promise.reject(coded('ECONNRESET'));
  test.each([
    ['in an attempt', never, {}],
    ['in backoff', down, { jitter: 'none' }],
    ['waiting for a token', down, { baseDelayMs: 0, budget: () => ({ onCall() {}, acquire: () => 500, record() {} }) }],
    ['in shouldRetry', down, { shouldRetry: never }],
    ['in reconcile', unknownOutcome, { baseDelayMs: 0, idempotent: false, reconcile: never }],
  ])('%s rejects at once with its reason, and nothing runs afterwards', async (_, work, settings) => {
    const { clock, options } = virtual(settings);
    const controller = new AbortController();
    const operation = vi.fn(work);
    const call = track(createPolicy(options).run(operation, { signal: controller.signal }));
    await clock.advance(100);
    const reason = new Error('left');
    controller.abort(reason);
    await clock.advance(0);
    expect(call.error).toBe(reason);
    expect(explain(reason).reason).toBe('aborted');
    expect(clock.pending).toBe(0);
    expect(operation).toHaveBeenCalledTimes(1);
    expect(getEventListeners(controller.signal, 'abort')).toEqual([]);
  });

  test.each(['why', null, 0])('before the start runs nothing, with reason %s', async (reason) => {
    const operation = vi.fn();
    expect(await rejection(retry(operation, { signal: AbortSignal.abort(reason) }))).toBe(reason);
    expect(operation).not.toHaveBeenCalled();
  });

  test("reaches the attempt's signal, even one first read afterwards", async () => {
    const controller = new AbortController();
    const contexts = [];
    const call = retry((context) => never(contexts.push(context)), { signal: controller.signal });
    controller.abort('why');
    await rejection(call);
    expect(contexts[0].signal.reason).toBe('why');
  });

  test.each([
    ['at once', (abort) => () => abort() ?? 1],
    ['after an await', (abort) => async () => (await 0) || (abort() ?? 1)],
  ])('does not replace a result in hand: %s', async (_, make) => {
    for (const isFailure of [undefined, () => false]) {
      const controller = new AbortController();
      expect(
        await retry(
          make(() => controller.abort()),
          { signal: controller.signal, isFailure },
        ),
      ).toBe(1);
    }
  });

  test("of the policy's signal ends a call that has its own", async () => {
    const shutdown = new AbortController();
    const call = createPolicy({ signal: shutdown.signal }).run(never, { signal: new AbortController().signal });
    shutdown.abort('bye');
    expect(await rejection(call)).toBe('bye');
  });

  test('of a signal without a reason gives an AbortError', async () => {
    const signal = Object.assign(new EventTarget(), { aborted: true });
    expect((await rejection(retry(never, { signal }))).name).toBe('AbortError');
  });

  test('shared by several calls may have applied if any of them may', async () => {
    const controller = new AbortController();
    const running = rejection(retry(never, { signal: controller.signal }));
    controller.abort();
    await running;
    const reason = await rejection(retry(never, { signal: controller.signal }));
    expect(explain(reason).mayHaveApplied).toBe(true);
  });
});

describe('signals', () => {
  test('each attempt has a fresh one, which success does not abort', async () => {
    const { clock, options } = virtual({ timeoutMs: 10 });
    const signals = [];
    await clock.run(retry(({ signal }) => (signals.push(signal) < 2 ? never() : 1), options));
    await clock.advance(100);
    expect(signals.map((signal) => signal.aborted)).toEqual([true, false]);
    expect(signals[0].reason).toBeInstanceOf(TimeoutError);
  });

  test('the caller can abort a result that is still in use, after garbage collection', async () => {
    const controller = new AbortController();
    const stream = await retry(
      ({ signal }) => {
        const result = { closed: false };
        signal.addEventListener('abort', () => Object.assign(result, { closed: true }));
        return result;
      },
      { signal: controller.signal },
    );
    await collectGarbage();
    controller.abort();
    expect(stream.closed).toBe(true);
  });
});

describe('timeouts and deadlines', () => {
  test('a timeout bounds an attempt that ignores its signal', async () => {
    const { clock, options } = virtual({ timeoutMs: 100, baseDelayMs: 0, name: 'db' });
    const error = await clock.run(rejection(retry(never, options)));
    expect(clock.now()).toBe(400);
    expect(error).toMatchObject({ name: 'TimeoutError', code: 'SECONDWIND_TIMEOUT', policy: 'db' });
    expect(explain(error)).toMatchObject({ reason: 'attempts', mayHaveApplied: true });
  });

  test('a timeout has the last real failure as its cause, not a chain of timeouts', async () => {
    const { clock, options } = virtual({ timeoutMs: 100 });
    const error = await clock.run(rejection(retry(({ attempt }) => (attempt > 1 ? never() : down()), options)));
    expect(error.cause.status).toBe(503);
  });

  test('an abandoned attempt may reject late, and its late Response is released', async () => {
    const { clock, options } = virtual({ timeoutMs: 10, baseDelayMs: 0 });
    const cancel = vi.fn();
    const late = [() => Promise.reject(new Error('late')), () => new Response(new ReadableStream({ cancel }))];
    expect(
      await clock.run(retry(({ attempt }) => (attempt < 3 ? clock.sleep(50).then(late[attempt - 1]) : 1), options)),
    ).toBe(1);
    await clock.advance(100);
    expect(cancel).toHaveBeenCalledOnce();
  });

  test('the deadline cuts an attempt short', async () => {
    const { clock, options } = virtual({ deadlineMs: 1000, jitter: 'none' });
    const remaining = [];
    const error = await clock.run(
      rejection(retry(({ remainingMs }) => (remaining.push(remainingMs) < 2 ? down() : never()), options)),
    );
    expect([clock.now(), remaining]).toEqual([1000, [1000, 500]]);
    expect(error).toBeInstanceOf(DeadlineError);
    expect(error.cause.status).toBe(503);
    expect(explain(error).reason).toBe('deadline');
  });

  test('a wait that cannot fit is not started', async () => {
    const { clock, options } = virtual({ deadlineMs: 1200, jitter: 'none' });
    const error = await clock.run(rejection(retry(down, options)));
    expect([clock.now(), error.status, explain(error).reason]).toEqual([500, 503, 'deadline']);
  });

  test('a deadline of 0 starts nothing', async () => {
    const error = await rejection(createPolicy().run(down, { deadlineMs: 0 }));
    expect(error).toBeInstanceOf(DeadlineError);
    expect(explain(error)).toMatchObject({ attempts: 0, mayHaveApplied: false });
  });

  test('a settled call leaves no timer, and a pending wait keeps the process alive', async () => {
    const { stdout } = await runScript(
      `import { createPolicy } from 'secondwind';
      const policy = createPolicy({ timeoutMs: 600000, deadlineMs: 900000, baseDelayMs: 20 });
      policy.run(({ attempt }) => attempt < 3 ? Promise.reject(new Error()) : 'done').then((value) => console.log(value, process.getActiveResourcesInfo().includes('Timeout')));`,
    );
    expect(stdout).toBe('done false\n');
  });
});

describe('the real clock', () => {
  test('is driven by fake timers installed after import, and ignores the wall clock', async () => {
    vi.useFakeTimers();
    const operation = vi.fn(down);
    const call = track(retry(operation, { jitter: 'none', deadlineMs: 10_000 }));
    await vi.advanceTimersByTimeAsync(499);
    vi.setSystemTime(Date.now() + 3_600_000);
    expect(operation).toHaveBeenCalledTimes(1);
    await vi.advanceTimersByTimeAsync(3001);
    expect(explain(call.error)).toMatchObject({ reason: 'attempts', attempts: 4 });
  });

  test.each([
    ['timeout', never, { timeoutMs: 2 ** 33, maxAttempts: 1 }],
    ['delay', down, { backoff: () => 2 ** 33, maxAttempts: 2 }],
  ])('a huge %s does not fire early', async (_, operation, options) => {
    vi.useFakeTimers();
    const call = track(retry(operation, options));
    await vi.advanceTimersByTimeAsync(2 ** 33 - 1);
    expect(call.settled).toBe(false);
    await vi.advanceTimersByTimeAsync(1);
    expect([call.settled, vi.getTimerCount()]).toEqual([true, 0]);
  });

  test('zero-delay retries let other work run', async () => {
    let isReady = false;
    setImmediate(() => (isReady = true));
    expect(await retry(() => isReady || down(), { baseDelayMs: 0, maxAttempts: 1000 })).toBe(true);
  });

  test("every attempt and hook sees its own caller's AsyncLocalStorage", async () => {
    const storage = new AsyncLocalStorage();
    const policy = createPolicy({ baseDelayMs: 1, timeoutMs: 5, budget: { burst: 2 } });
    const seen = await Promise.all(
      times(20, (id) =>
        storage.run(id, async () => {
          const ids = new Set();
          const note = () => void ids.add(storage.getStore());
          const operation = ({ attempt }) => note() ?? (attempt > 1 ? 1 : id % 2 ? never() : down());
          await policy.run(operation, { onRetry: note, onEvent: note, shouldRetry: note, isFailure: note });
          return [...ids];
        }),
      ),
    );
    expect(seen).toEqual(times(20, (id) => [id]));
  });
});
