import { getEventListeners } from 'node:events';
import { createPolicy, retry } from 'secondwind';
import { expect, test } from 'vitest';
import { collectGarbage, down, rejection, times, virtual } from '../support/helpers.js';

/** As an SDK does: it listens to the signal, and keeps only a controller of its own. */
function open({ signal }) {
  const own = new AbortController();
  signal.addEventListener('abort', () => own.abort());
  return { stopped: own.signal, async *[Symbol.asyncIterator]() {} };
}

test.each([
  ['a wrapper', (signal) => retry((context) => ({ data: open(context) }), { signal }).then(({ data }) => data)],
  ['a deeper one', (signal) => retry((context) => [{ body: open(context) }], { signal }).then(([{ body }]) => body)],
  ['two calls', (signal) => retry((outer) => retry(open, { signal: outer.signal }), { signal })],
])("the caller's abort reaches a stream that came through %s, after garbage collection", async (_, get) => {
  const controller = new AbortController();
  const stream = await get(controller.signal);
  await collectGarbage();
  controller.abort();
  expect(stream.stopped.aborted).toBe(true);
});

test('streams that are dropped leave no listener on a long-lived signal', async () => {
  const { signal } = new AbortController();
  await Promise.all(times(1000, () => retry((context) => ({ data: open(context) }), { signal }))).then(() => {});
  expect(getEventListeners(signal, 'abort')).toHaveLength(1);
  await expect.poll(() => collectGarbage().then(() => getEventListeners(signal, 'abort'))).toEqual([]);
});

test("a spread of an attempt's context keeps every field", async () => {
  const { clock, options } = virtual({ timeoutMs: 10, maxAttempts: 1, idempotencyKey: 'k' });
  const copy = {};
  await clock.run(rejection(retry((context) => clock.sleep(99, Object.assign(copy, { ...context }).signal), options)));
  expect(copy).toMatchObject({ attempt: 1, idempotencyKey: 'k', remainingMs: Infinity, signal: { aborted: true } });
});

test.each([[{}], [{ timeoutMs: 5000 }], [{ signal: new AbortController().signal }]])(
  "with %o, an error of any attempt has the caller's frame",
  async (settings) => {
    for (const maxAttempts of [1, 3]) {
      const failLater = async () => down(await new Promise(setImmediate));
      const callerOfInterest = async () =>
        void (await createPolicy().run(failLater, { baseDelayMs: 0, maxAttempts, ...settings }));
      expect((await rejection(callerOfInterest())).stack).toContain('callerOfInterest');
    }
  },
);

test('an answer that arrived while the event loop was busy beats the late timer, and silence does not', async () => {
  for (const [answersAtMs, expected] of [
    [101, 'answer'],
    [Infinity, 'TimeoutError'],
  ]) {
    const { clock, options } = virtual({ timeoutMs: 100, maxAttempts: 1 });
    let busyMs = 0;
    const lateClock = { now: () => clock.now() + busyMs, setTimer: clock.setTimer };
    const operation = () => {
      busyMs = 300;
      return clock.sleep(answersAtMs).then(() => 'answer');
    };
    expect(await clock.run(retry(operation, { ...options, clock: lateClock }).catch(({ name }) => name))).toBe(
      expected,
    );
  }
});
