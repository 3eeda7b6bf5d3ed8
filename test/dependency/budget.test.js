import { createPolicy, explain, PermanentError, windowBudget } from 'secondwind';
import { describe, expect, test } from 'vitest';
import { down, never, rejection, times, track, virtual } from '../support/helpers.js';

function setUp(settings) {
  const { clock, options } = virtual({ baseDelayMs: 0, breaker: false, ...settings });
  return { clock, policy: createPolicy(options) };
}

const failOnce =
  (then = () => 'ok') =>
  (context) =>
    context.attempt > 1 ? then(context) : down();

describe('the default budget', () => {
  test('a failed retry costs a token, a good one nothing, and ten first successes earn one', async () => {
    const { clock, policy } = setUp();
    await clock.run(rejection(policy.run(down)));
    await clock.run(policy.run(failOnce()));
    expect(policy.stats().tokens).toBe(7);
    await Promise.all(times(5, () => policy.run(() => 1)));
    await Promise.all(times(5, () => rejection(policy.run(() => Promise.reject(new PermanentError())))));
    expect(policy.stats().tokens).toBeCloseTo(8);
  });

  test('with the bucket empty, one retry goes free every 0.5 to 1 s', async () => {
    const { clock, policy } = setUp({ maxAttempts: 2 });
    const retriedAt = [];
    await clock.run(
      Promise.all(times(50, () => rejection(policy.run(failOnce(() => down(retriedAt.push(clock.now()))))))),
    );
    const gaps = retriedAt.slice(10).map((at, index) => at - retriedAt[9 + index]);
    expect(retriedAt.filter((at) => at === 0)).toHaveLength(10);
    expect(gaps.length).toBeGreaterThanOrEqual(5);
    expect(gaps.filter((gap) => gap < 500 || gap > 1001)).toEqual([]);
  });

  test('waiters go first in, first out', async () => {
    const { clock, policy } = setUp({ budget: { burst: 1 } });
    const order = [];
    await clock.run(Promise.all(times(30, (id) => policy.run(failOnce(() => clock.sleep(5, void order.push(id)))))));
    expect(order).toEqual(times(30, (id) => id));
  });

  test('a waiter gives up after 6 s, then retries fail at once until the bucket is full', async () => {
    const { clock, policy } = setUp({ budget: { burst: 1 } });
    const holder = new AbortController();
    track(policy.run(failOnce(never), { signal: holder.signal }));
    await clock.advance(0);
    for (const _ of [1, 2]) {
      expect(explain(await clock.run(rejection(policy.run(down))))).toMatchObject({ reason: 'budget', attempts: 1 });
      expect(clock.now()).toBeCloseTo(6000, -1);
    }
    holder.abort();
    await clock.advance(0);
    const calls = times(2, () => policy.run(failOnce(() => clock.sleep(10))));
    await expect(clock.run(Promise.all(calls))).resolves.toHaveLength(2);
  });

  test('a waiter lasts ten times as long while retries succeed', async () => {
    const { clock, policy } = setUp({ budget: { burst: 1 } });
    const results = await clock.run(Promise.allSettled(times(20, () => policy.run(failOnce(() => clock.sleep(5000))))));
    expect(results.filter(({ status }) => status === 'fulfilled')).toHaveLength(13);
  });

  test('a waiter never outlasts its deadline, and reports its real failure', async () => {
    const { clock, policy } = setUp({ budget: { burst: 1 } });
    track(policy.run(failOnce(never)));
    const error = await clock.run(rejection(policy.run(down, { deadlineMs: 1500 })));
    expect([clock.now(), error.status, explain(error).reason, policy.stats().waiting]).toEqual([
      1500,
      503,
      'deadline',
      0,
    ]);
  });

  test('the queue drains at 0.4 times the call rate', async () => {
    const { clock, policy } = setUp({ budget: { burst: 1 } });
    const retriedAt = [];
    const calls = [policy.run(failOnce(() => clock.sleep(1000)))];
    for (let count = 0; count < 40; count++) {
      await clock.advance(10);
      calls.push(policy.run(failOnce(() => retriedAt.push(clock.now()))));
    }
    await clock.run(Promise.all(calls));
    expect((retriedAt[39] - retriedAt[0]) / 39).toBeCloseTo(25, 0);
  });

  test('a waiter whose timers have vanished, as on Workers, does not block the queue', async () => {
    const { clock, policy } = setUp({ budget: { burst: 1 } });
    let isAlive = true;
    const dying = { now: clock.now, setTimer: (callback, ms) => clock.setTimer(() => isAlive && callback(), ms) };
    track(policy.run(failOnce(() => clock.sleep(100))));
    track(policy.run(failOnce(), { clock: dying }));
    await clock.advance(1);
    isAlive = false;
    expect(await clock.run(policy.run(failOnce()))).toBe('ok');
    expect(clock.now()).toBeLessThan(3500);
  });

  /** The gap at which 20 waiters drain, after calls that came at these gaps. */
  async function drainGapAfter(gapsMs) {
    const { clock, policy } = setUp({ budget: { burst: 1, ratio: 0 } });
    const retriedAt = [];
    const holder = new AbortController();
    const calls = [rejection(policy.run(failOnce(never), { signal: holder.signal }))];
    for (const [index, gapMs] of gapsMs.entries()) {
      if (gapMs) await clock.advance(gapMs);
      calls.push(policy.run(index < gapsMs.length - 20 ? String : failOnce(() => retriedAt.push(clock.now()))));
    }
    await clock.advance(1);
    holder.abort();
    await clock.run(Promise.all(calls));
    return (retriedAt[19] - retriedAt[1]) / 18;
  }

  test('the drain follows the mean of the recent gaps, even after a burst', async () => {
    expect(await drainGapAfter(times(60, (index) => (index % 2 ? 2 : 38)))).toBeCloseTo(49, -0.6);
    expect(await drainGapAfter([...times(100, () => 0), ...times(200, () => 20)])).toBeCloseTo(50, 0);
    expect(await drainGapAfter([...times(30, () => 10), ...times(20, () => 40)])).toBeCloseTo(62, -0.4);
  });

  test('a free retry leaves the part of a token that has been earned', async () => {
    const { clock, policy } = setUp({ budget: { burst: 1 }, maxAttempts: 3 });
    const call = rejection(policy.run(down));
    await clock.advance(1);
    await Promise.all(times(5, () => policy.run(String)));
    await clock.run(call);
    expect(policy.stats()).toMatchObject({ retries: 2, tokens: 0.5 });
  });

  test('a retry that hangs holds the free one back for a minute', async () => {
    const { clock, policy } = setUp({ budget: { burst: 1, maxWaitMs: 0 } });
    track(policy.run(failOnce(never)));
    await clock.advance(59_000);
    expect(explain(await rejection(policy.run(failOnce()))).reason).toBe('budget');
    await clock.advance(3000);
    expect(await clock.run(policy.run(failOnce()))).toBe('ok');
  });

  test.each([
    ['an empty bucket stops the waiting, until it is full and not before', 3, 'budget'],
    ['tokens in hand does not', 4, undefined],
  ])('running out of attempts with %s', async (_, burst, reason) => {
    const { clock, policy } = setUp({ budget: { burst } });
    await clock.run(rejection(policy.run(down)));
    await Promise.all(times(10, () => policy.run(String)));
    const calls = times(3, () => policy.run(failOnce(() => clock.sleep(10))).catch(explain));
    expect((await clock.run(Promise.all(calls)))[2]?.reason).toBe(reason);
  });

  test.each([
    ['a first attempt that fails', true, (policy) => policy.run(down, { maxAttempts: 1 })],
    ['a first attempt that succeeds', false, (policy) => policy.run(String)],
    [
      'a retry that is aborted',
      true,
      (policy) => policy.run(failOnce(() => Promise.reject(AbortSignal.abort().reason))),
    ],
  ])("%s leaves a waiter's patience as the latest retry set it", async (_, hasSucceeded, between) => {
    const { clock, policy } = setUp({ budget: { burst: 1 } });
    if (hasSucceeded) await clock.run(policy.run(failOnce()));
    await clock.run(between(policy).catch(() => {}));
    track(policy.run(failOnce(never)));
    await clock.run(rejection(policy.run(down)));
    expect(clock.now()).toBeCloseTo(hasSucceeded ? 60_000 : 6000, -2);
  });

  test('a retry that it refuses is not waited for', async () => {
    const { clock, policy } = setUp({ budget: () => ({ onCall() {}, record() {}, acquire: (_, isNext) => isNext }) });
    const error = await clock.run(rejection(policy.run(down, { backoff: () => 100 })));
    expect([explain(error).reason, clock.now()]).toEqual(['budget', 0]);
  });

  test('reset refills it', async () => {
    const { clock, policy } = setUp();
    await clock.run(rejection(policy.run(down)));
    policy.reset();
    expect(policy.stats().tokens).toBe(10);
  });
});

describe('other budgets', () => {
  test('false lets every retry go', async () => {
    const { clock, policy } = setUp({ budget: false });
    await clock.run(Promise.allSettled(times(100, () => policy.run(down))));
    expect(policy.stats()).toMatchObject({ attempts: 400, failures: 100 });
  });

  test('windowBudget caps the share of retries, refuses at once, and slides', async () => {
    const { clock, policy } = setUp({ budget: windowBudget({ ratio: 0.1, windowMs: 60_000 }) });
    const retriesFor = async (count) => {
      const before = policy.stats().retries;
      await clock.run(Promise.allSettled(times(count, () => policy.run(down))));
      return policy.stats().retries - before;
    };
    expect([await retriesFor(20), await retriesFor(480), await retriesFor(1), clock.now()]).toEqual([10, 40, 0, 0]);
    await clock.advance(64_000);
    expect(await retriesFor(20)).toBe(10);
  });
});
