import { createPolicy, DeadlineError, explain, OverloadError, PermanentError, rateBreaker, retry } from 'secondwind';
import { describe, expect, test, vi } from 'vitest';
import { coded, down, never, rejection, times, track, virtual, withStatus } from '../support/helpers.js';

function setUp(overrides, seed) {
  const { clock, options } = virtual({ jitter: 'none', ...overrides }, seed);
  return { clock, random: options.random, policy: createPolicy(options) };
}

describe('maxConcurrent', () => {
  test('starts calls in order, and refuses those beyond the queue', async () => {
    const { clock, policy } = setUp({ maxConcurrent: 2, maxQueued: 3 });
    const work = async () => [clock.now(), await clock.sleep(100)][0];
    const results = await clock.run(Promise.all(times(6, () => policy.run(work).catch((error) => error))));
    expect(results).toEqual([0, 0, 100, 100, 200, expect.any(OverloadError)]);
    expect(explain(results[5])).toMatchObject({ reason: 'overload', attempts: 0, mayHaveApplied: false });
    expect([policy.stats().refused, clock.pending]).toEqual([1, 0]);
  });

  test('a queued call heeds its signal and its deadline, and the breaker', async () => {
    const { clock, policy } = setUp({ maxConcurrent: 1 });
    const controller = new AbortController();
    policy.run(never);
    const calls = [{ signal: controller.signal }, { deadlineMs: 50 }, {}].map((own) => track(policy.run(down, own)));
    await clock.advance(10);
    expect(policy.stats().waiting).toBe(3);
    controller.abort('mine');
    await clock.advance(40);
    policy.isolate();
    await clock.advance(0);
    expect(calls.map(({ error }) => error.name ?? error)).toEqual(['mine', 'DeadlineError', 'CircuitOpenError']);
  });

  test('a call in backoff holds no place', async () => {
    const { clock, policy } = setUp({ maxConcurrent: 1 });
    const now = () => clock.now();
    const calls = [policy.run(({ attempt }) => (attempt > 1 ? now() : down())), policy.run(now)];
    expect(await clock.run(Promise.all(calls))).toEqual([500, 0]);
  });

  test('the place of an attempt that vanished with its timer comes back', async () => {
    const { clock, policy } = setUp({ maxConcurrent: 1, timeoutMs: 100 });
    policy.run(never, { clock: { now: clock.now, setTimer: () => () => {} } });
    expect(await clock.run(policy.run(() => clock.now()))).toBeLessThanOrEqual(2000);
  });

  test('a loop of refusals lets timers run', async () => {
    const policy = createPolicy({ maxConcurrent: 1, maxQueued: 0 });
    policy.run(() => new Promise(setImmediate));
    let refusals = 0;
    while (refusals < 10_000 && (await policy.run(() => false).catch(() => true))) refusals++;
    expect(refusals).toBeGreaterThan(0);
    expect(refusals).toBeLessThan(1000);
  });
});

describe('throttle', () => {
  /** Each gives the wait until there is room, or 0 if the request is accepted. */
  const LIMITERS = {
    'a fixed window'(limit, windowMs) {
      const used = [];
      return (now) => {
        const window = Math.floor(now / windowMs);
        used[window] = (used[window] ?? 0) + 1;
        return used[window] > limit ? windowMs - (now % windowMs) : 0;
      };
    },
    'a token bucket'(limit, windowMs, burst = limit) {
      let fullAt = 0;
      return (now) => {
        const waitMs = Math.max(0, fullAt - ((burst - 1) * windowMs) / limit - now);
        if (!waitMs) fullAt = Math.max(fullAt, now) + windowMs / limit;
        return waitMs;
      };
    },
    'a token bucket with a small burst': (limit, windowMs) => LIMITERS['a token bucket'](limit, windowMs, limit / 10),
    'a sliding log'(limit, windowMs) {
      const log = [];
      return (now) => {
        const waitMs = Math.max(0, (log.at(-limit) ?? -Infinity) + windowMs - now);
        if (!waitMs) log.push(now);
        return waitMs;
      };
    },
  };

  async function drain({ limiter, sendsWait, limit = 100, windowMs = 1000, calls = 5000 }) {
    const { clock, policy, random } = setUp({ throttle: true, jitter: 'full' });
    const waitAt = LIMITERS[limiter](limit, windowMs);
    let left = calls;
    async function serve() {
      const waitMs = waitAt(clock.now());
      await clock.sleep(10 + 20 * random());
      if (waitMs) throw withStatus(429, sendsWait ? { 'retry-after': `${Math.ceil(waitMs / 1000)}` } : {});
    }
    async function worker() {
      while (left-- > 0) await policy.run(serve).catch(() => {});
    }
    await clock.run(Promise.all(times(100, worker)));
    const { successes, attempts } = policy.stats();
    return { successes, refused: 1 - successes / attempts, slowdown: clock.now() / ((calls / limit - 1) * windowMs) };
  }

  describe.each(Object.keys(LIMITERS))('against %s', (limiter) => {
    test.each([true, false])('of 100/s (Retry-After: %s) keeps near the limit', async (sendsWait) => {
      const { successes, refused, slowdown } = await drain({ limiter, sendsWait });
      expect(successes).toBe(5000);
      expect(refused).toBeLessThan(0.05);
      expect(slowdown).toBeLessThanOrEqual(1.15);
    });

    test.each([
      [1000, 1000, 30_000],
      [600, 30_000, 6000],
      [10, 1000, 3000],
    ])('of %d in %d ms does too', async (limit, windowMs, calls) => {
      const { successes, refused, slowdown } = await drain({ limiter, sendsWait: true, limit, windowMs, calls });
      expect(successes).toBe(calls);
      expect(refused).toBeLessThan(0.06);
      expect(slowdown).toBeLessThanOrEqual(1.3);
    });
  });

  test("holds first attempts for the server's wait, unless that cannot fit", async () => {
    const { clock, policy } = setUp({ throttle: true, maxAttempts: 1 });
    await rejection(policy.run(() => Promise.reject(withStatus(429, { 'retry-after': '5' }))));
    expect(await rejection(policy.run(down, { deadlineMs: 1000 }))).toBeInstanceOf(DeadlineError);
    expect(await rejection(policy.run(down, { maxRetryAfterMs: 1000 }))).toBeInstanceOf(OverloadError);
    expect(await clock.run(policy.run(() => clock.now()))).toBe(5000);
  });

  test('pauses for a quota that a success reports as spent, and not for a polling hint', async () => {
    const { clock, policy } = setUp({ throttle: true });
    const answer = (headers) => clock.run(policy.run(() => new Response(null, { headers })));
    await answer({ 'retry-after': '9' });
    await answer({ ratelimit: '"api";r=0;t=3' });
    await answer();
    expect(clock.now()).toBe(3000);
  });

  test('ignores a wait on a permanent failure, and asks again after two idle minutes', async () => {
    const { clock, policy } = setUp({ throttle: true, maxAttempts: 1 });
    const answer = (status) =>
      rejection(policy.run(() => Promise.reject(withStatus(status, { 'retry-after': '9000' }))));
    expect([(await answer(404)).status, (await answer(429)).status]).toEqual([404, 429]);
    const refusal = await answer(429);
    expect([refusal.message, explain(refusal).retryAfterMs]).toEqual(['the server has asked for a long pause', 9e6]);
    await clock.advance(120_001);
    await Promise.all(times(500, () => policy.run(() => 1)));
  });

  test('forgets a limit that was lifted', async () => {
    const { clock, policy } = setUp({ throttle: true, maxAttempts: 1 });
    await rejection(policy.run(() => Promise.reject(withStatus(429))));
    await clock.run(Promise.all(times(5000, () => policy.run(() => 1))));
    expect(clock.now()).toBeLessThan(20_000);
  });
});

describe('rateBreaker', () => {
  const play = async ({ clock, policy }, operations) => {
    for (const operation of operations) await clock.run(policy.run(operation, { maxAttempts: 1 }).catch(() => {}));
    return policy.state;
  };

  test('opens at the rate, once the window holds enough', async () => {
    const world = setUp({ breaker: rateBreaker({ failureRate: 0.5, minCalls: 4, windowMs: 1000 }) });
    expect(await play(world, [down, down, down])).toBe('closed');
    await world.clock.advance(1100);
    expect(await play(world, [String, String, String, down, down])).toBe('closed');
    expect(await play(world, [down])).toBe('open');
  });

  test('counts slow successes', async () => {
    const world = setUp({ breaker: rateBreaker({ slowCallMs: 100, minCalls: 2, failureRate: 1 }) });
    await world.clock.advance(5000);
    expect(
      await play(
        world,
        times(2, () => () => world.clock.sleep(99)),
      ),
    ).toBe('closed');
    world.policy.reset();
    expect(
      await play(
        world,
        times(2, () => () => world.clock.sleep(100)),
      ),
    ).toBe('open');
  });

  test('refuses a percentage', () => expect(() => rateBreaker({ failureRate: 50 })).toThrow('such as 0.5 for 50%'));
});

describe('fallback', () => {
  const fallback = (error, { reason }) => `${reason} ${error.status ?? error.name}`;

  const rethrowWrapped = (cause) => Promise.reject(new Error('payment failed', { cause }));
  const keyedAndHanging = ({ idempotencyKey }) => idempotencyKey && never();

  test('answers for a nested read, and is cut short by an abort', async () => {
    const { clock, policy } = setUp({ fallback });
    expect(await clock.run(policy.run(() => retry(down, { clock })))).toBe('already-retried 503');
    const controller = new AbortController();
    clock.setTimer(() => controller.abort('mine'), 60_000);
    expect(await rejection(clock.run(policy.run(down, { fallback: never, signal: controller.signal })))).toBe('mine');
  });

  test('answers for an unavailable dependency', async () => {
    const { clock, policy } = setUp({ fallback });
    expect(await clock.run(policy.run(down))).toBe('attempts 503');
    expect(await clock.run(policy.run(never, { deadlineMs: 10 }))).toBe('deadline DeadlineError');
    expect(await policy.run(() => 'own')).toBe('own');
    policy.isolate();
    expect(await policy.run(down)).toBe('circuit-open CircuitOpenError');
    expect(await policy.wrap(down, { fallback: async () => 'mine' })()).toBe('mine');
  });

  test.each([
    ['an abort', never, { signal: AbortSignal.abort() }],
    ['a permanent failure', () => Promise.reject(new PermanentError()), {}],
    ["an unsafe call's unknown outcome", () => Promise.reject(coded('ECONNRESET')), { idempotent: false }],
    ['the same at the deadline', never, { idempotent: false, deadlineMs: 10 }],
    ["a keyed call's unknown outcome", ({ idempotencyKey }) => idempotencyKey && down(), {}],
    ['a nested unsafe call', () => retry(down, { idempotent: false }).catch(rethrowWrapped), {}],
    ['a nested keyed call that is cut short', ({ signal }) => retry(keyedAndHanging, { signal }), { deadlineMs: 10 }],
  ])('never runs for %s', async (_, operation, options) => {
    const spy = vi.fn();
    const { clock, policy } = setUp({ fallback: spy });
    await rejection(clock.run(policy.run(operation, options)));
    expect(spy).not.toHaveBeenCalled();
  });

  test('releases a failing response, unless it is passed on', async () => {
    const { policy } = setUp({ maxAttempts: 1 });
    const [dropped, kept] = times(2, () => new Response('busy', { status: 503 }));
    await policy.run(() => dropped, { fallback });
    const answer = await policy.run(() => kept, { fallback: ({ body }) => new Response(body) });
    expect([dropped.bodyUsed, await answer.text()]).toEqual([true, 'busy']);
  });
});
