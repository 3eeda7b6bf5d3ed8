import { createPolicy, explain, PermanentError, retry } from 'secondwind';
import { describe, expect, test, vi } from 'vitest';
import { down, never, rejection, times, track, virtual, withStatus } from '../support/helpers.js';

/** A policy whose attempts follow `steps`: each is `[ms, outcome]`, and an error is thrown. */
function scripted(steps, overrides) {
  const { clock, options } = virtual({ hedge: { delayMs: 100 }, jitter: 'none', ...overrides });
  const policy = createPolicy(options);
  const started = [];
  async function operation({ attempt, signal }) {
    const [ms, outcome = attempt] = steps[attempt - 1];
    started.push({ at: clock.now(), signal });
    await (ms === Infinity ? never() : clock.sleep(ms));
    if (outcome instanceof Error) throw outcome;
    return outcome;
  }
  const run = (callOptions) => clock.run(policy.run(operation, callOptions));
  return { clock, policy, started, operation, run, aborted: () => started.map(({ signal }) => signal.aborted) };
}

describe('a race', () => {
  test('is won by the first success; only the loser is aborted, and it is not awaited', async () => {
    const onEvent = vi.fn();
    const { clock, policy, run, aborted } = scripted([[Infinity], [20]], { timeoutMs: 5000, onEvent });
    expect([await run(), clock.now(), clock.pending, aborted()]).toEqual([2, 120, 0, [true, false]]);
    expect(policy.stats()).toMatchObject({ attempts: 2, hedges: 1, retries: 0, tokens: 10 });
    expect(onEvent.mock.calls.map(([{ type }]) => type)).toEqual(['created', 'attempt', 'hedge', 'attempt', 'success']);
  });

  test('does not begin for an attempt that is quick', async () => {
    const { clock, run, started } = scripted([[99]]);
    expect([await run(), started.length, clock.pending]).toEqual([1, 1, 0]);
  });

  test.each([withStatus(503), withStatus(429), new PermanentError()])(
    'leaves the running attempt alone when the hedge fails with %s',
    async (error) => {
      const { run, aborted } = scripted([[300], [10, error]]);
      expect([await run(), aborted()]).toEqual([1, [false, false]]);
    },
  );

  test.each([
    [withStatus(503), 3],
    [withStatus(429), 2],
    [withStatus(404), 2],
  ])('after %s holds %d attempts', async (error, count) => {
    const { run, started } = scripted([[500], [10, error], [900]], { hedge: { delayMs: 100, maxHedges: 2 } });
    expect([await run(), started.length]).toEqual([1, count]);
  });

  test('ends on its permanent failure, and waits for its longest Retry-After', async () => {
    const missing = withStatus(404);
    const error = await rejection(
      scripted([
        [300, withStatus(503)],
        [10, missing],
      ]).run(),
    );
    expect([error, explain(error).reason, explain(error).history.length]).toEqual([missing, 'permanent', 2]);
    const { run, started } = scripted([[300, withStatus(503)], [10, withStatus(503, { 'retry-after': '5' })], [200]]);
    expect([await run(), started.map(({ at }) => at)]).toEqual([3, [0, 100, 5300]]);
  });

  test('shares maxAttempts with retries', async () => {
    const { run, started } = scripted(
      times(9, () => [300, withStatus(503)]),
      { maxAttempts: 3 },
    );
    expect([explain(await rejection(run())).reason, started.length]).toEqual(['attempts', 3]);
  });

  test('releases every response but the winner, late ones too', async () => {
    const [late, failed, winner] = [200, 503, 200].map((status) => new Response('body', { status }));
    const { clock, run } = scripted(
      [
        [900, late],
        [10, failed],
        [10, winner],
      ],
      { hedge: { delayMs: 100, maxHedges: 2 } },
    );
    expect(await run()).toBe(winner);
    await clock.advance(1000);
    expect([late.bodyUsed, failed.bodyUsed, await winner.text()]).toEqual([true, true, 'body']);
  });

  test("ends at once on the caller's abort, with its reason", async () => {
    const { clock, policy, operation, started } = scripted([[Infinity], [Infinity]], { timeoutMs: 900 });
    const controller = new AbortController();
    const call = track(policy.run(operation, { signal: controller.signal }));
    await clock.advance(150);
    controller.abort();
    await clock.advance(0);
    expect([call.error, ...started.map(({ signal }) => signal.reason)]).toEqual(
      times(3, () => controller.signal.reason),
    );
    expect([explain(call.error), clock.pending]).toMatchObject([{ reason: 'aborted', mayHaveApplied: true }, 0]);
  });

  test('with no delay and a matching budget goes to every target at once', async () => {
    const { clock, options } = virtual({ targets: [30, 10, 20], hedge: { delayMs: 0, maxHedges: 2, maxExtraLoad: 2 } });
    const policy = createPolicy(options);
    for (const _ of times(300, Number)) {
      expect(await clock.run(policy.run(({ target }) => clock.sleep(target).then(() => target)))).toBe(10);
    }
    expect([clock.now(), policy.stats().hedges]).toEqual([3000, 600]);
  });
});

describe('no hedge goes', () => {
  test.each([
    ['for a call that is not safe to repeat', { idempotent: false, hedge: true }, {}],
    ['for a call that opts out', { hedge: false }, {}],
    ['without a free place', {}, { maxConcurrent: 1 }],
    ['without credit', {}, { hedge: { delayMs: 100, maxExtraLoad: 0 } }],
    ['while the retry budget is empty', {}, { budget: () => ({ onCall() {}, record() {}, tokens: 0 }) }],
    ['during the warm-up', {}, { hedge: true }],
  ])('%s', async (_, callOptions, options) => {
    const { run, started } = scripted([[500], [10]], options);
    expect([await run(callOptions), started.length]).toEqual([1, 1]);
  });

  test('beside a probe', async () => {
    const { clock, policy, run, started } = scripted([[500], [10]], { breaker: { minFailures: 1, minDurationMs: 0 } });
    await rejection(policy.run(down));
    await clock.advance(500);
    expect([await run(), started.length]).toEqual([1, 1]);
  });

  test('beyond a tenth of the attempts', async () => {
    const { clock, policy, operation } = scripted([[500], [500]]);
    for (const _ of times(1000, Number)) await clock.run(policy.run(operation));
    expect(policy.stats().hedges).toBeGreaterThan(100);
    expect(policy.stats().hedges).toBeLessThanOrEqual(110);
  });
});

test('quick failures do not drag the quantile down', async () => {
  const { clock, options } = virtual({ hedge: true, maxAttempts: 2 });
  const policy = createPolicy(options);
  for (const index of times(2000, Number)) {
    await clock.run(
      policy.run(() => (index % 40 ? Promise.reject(new PermanentError()) : clock.sleep(100))).catch(() => {}),
    );
  }
  await clock.run(policy.run(() => clock.sleep(90)));
  expect(policy.stats().hedges).toBe(0);
  await clock.run(policy.run(() => clock.sleep(110)));
  expect(policy.stats().hedges).toBe(1);
});

test.each([
  [() => createPolicy({ hedge: 100 }), 'hedge must be a boolean or options'],
  [() => createPolicy({ hedge: { quantile: 95 } }), 'hedge.quantile must be above 0 and at most 0.999'],
  [() => createPolicy({ hedge: { delay: 5 } }), 'unknown option hedge.delay'],
  [() => createPolicy().run(down, { hedge: true }), 'hedge must be set on the policy too'],
  [() => retry(down, { hedge: true }), 'unknown option hedge'],
])('a wrong option throws: %#', (make, message) => expect(make).toThrow(message));

test('a wide fan-out earns the hedges that it needs', async () => {
  const { clock, options } = virtual({ hedge: { delayMs: 100 } });
  const policy = createPolicy(options);
  const leaf = (index) => policy.run(({ attempt }) => clock.sleep(index % 20 || attempt > 1 ? 10 : 5000));
  await clock.run(Promise.all(times(1000, leaf)));
  expect([policy.stats().hedges, clock.now()]).toEqual([50, 110]);
});
