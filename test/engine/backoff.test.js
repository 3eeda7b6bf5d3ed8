import { createPolicy, explain, retry, TransientError } from 'secondwind';
import { describe, expect, test } from 'vitest';
import { down, rejection, times, virtual, withStatus } from '../support/helpers.js';

async function delays(settings, operation = down) {
  const seen = [];
  const { clock, options } = virtual({ onRetry: ({ delayMs }) => seen.push(delayMs), ...settings });
  await clock.run(rejection(retry(operation, options)));
  expect(clock.now()).toBeCloseTo(seen.reduce((sum, ms) => sum + ms, 0));
  return seen;
}

describe('backoff', () => {
  test.each([
    [{ jitter: 'none' }, [500, 1000, 2000]],
    [{ jitter: 'none', baseDelayMs: 100, factor: 3, maxDelayMs: 500 }, [100, 300, 500]],
    [{ random: () => 0.5 }, [250, 500, 1000]],
    [{ jitter: 'equal', random: () => 0.5 }, [375, 750, 1500]],
    [{ jitter: 'decorrelated', random: () => 0.5, maxDelayMs: 2500 }, [1000, 1750, 2500]],
    [{ backoff: ({ attempt, error }) => attempt * error.status }, [503, 1006, 1509]],
  ])('%o', async (settings, expected) => {
    expect(await delays(settings)).toEqual(expected);
  });

  test('jitter survives at the cap', async () => {
    const capped = (await delays({ maxAttempts: 100 })).slice(10);
    expect(capped).toHaveLength(89);
    expect(Math.max(...capped)).toBeLessThanOrEqual(30_000);
    expect(new Set(capped).size).toBe(capped.length);
  });

  test.each([0, 500])('stays finite after the power overflows, from base %d', async (baseDelayMs) => {
    const waits = await delays({ maxAttempts: 1200, baseDelayMs });
    expect([waits.length, waits.every(Number.isFinite)]).toEqual([1199, true]);
  });

  test('a backoff that is not a number is reported', async () => {
    await expect(retry(down, { backoff: () => Number.NaN })).rejects.toThrow(/backoff\(\) must be/);
  });
});

describe("a server's wait", () => {
  const asks = (value) => () => Promise.reject(withStatus(429, { 'Retry-After': value }));

  test('is a floor, and spreads 200 callers', async () => {
    const { clock, options } = virtual();
    const returns = await clock.run(
      Promise.all(times(200, () => retry(({ attempt }) => (attempt > 1 ? clock.now() : asks('1')()), options))),
    );
    expect(Math.min(...returns)).toBeGreaterThanOrEqual(1000);
    expect(
      Math.max(...returns.map((from) => returns.filter((at) => at >= from && at < from + 50).length)),
    ).toBeLessThanOrEqual(40);
  });

  test.each(['soon', '-1', '', '1e3', 'NaN', '1.2.3'])('junk (%s) falls back to backoff', async (value) => {
    expect(await delays({ jitter: 'none' }, asks(value))).toEqual([500, 1000, 2000]);
  });

  test('longer than the limit ends the call at once', async () => {
    const error = await rejection(retry(asks('61')));
    expect(explain(error)).toMatchObject({ reason: 'retry-after', retryAfterMs: 61_000, attempts: 1 });
  });

  test('that fits the deadline is not jittered past it', async () => {
    const [delayMs] = await delays({ deadlineMs: 1100, random: () => 0.99 }, asks('1'));
    expect(delayMs).toBeGreaterThanOrEqual(1000);
    expect(delayMs).toBeLessThan(1100);
  });

  test('is not shortened by shouldRetry, maxDelayMs or backoff', async () => {
    const settings = { shouldRetry: () => ({ afterMs: 1 }), maxDelayMs: 1, backoff: () => 1 };
    const waits = await delays(settings, asks('5'));
    expect(waits).toHaveLength(3);
    expect(Math.min(...waits)).toBeGreaterThanOrEqual(5000);
  });

  test('can come from a TransientError', async () => {
    const busy = () => Promise.reject(new TransientError('busy', { retryAfterMs: 7000 }));
    expect(await delays({ jitter: 'none' }, busy)).toEqual([7000, 7000, 7000]);
  });
});

describe("a policy's default backoff", () => {
  /** The waits of a call that fails with `status`, after 20 successes. */
  async function delaysOf(status, settings, overrides) {
    const seen = [];
    const { clock, options } = virtual({
      random: () => 0.5,
      onRetry: ({ delayMs }) => seen.push(delayMs),
      ...settings,
    });
    const policy = createPolicy(options);
    for (const _ of times(20, Number)) await clock.advance(10).then(() => policy.run(String));
    await clock.run(rejection(policy.run(() => Promise.reject(withStatus(status)), overrides)));
    return seen;
  }

  test('retries a lone failure ten times sooner, unless the server asks for room', async () => {
    expect((await delaysOf(502)).slice(0, 2)).toEqual([25, 500]);
    expect([(await delaysOf(503))[0], (await delaysOf(429))[0]]).toEqual([250, 250]);
  });

  test('never makes the last wait shorter than full jitter would, nor longer than its ceiling', async () => {
    expect((await delaysOf(502))[2]).toSatisfy((ms) => ms >= 1000 && ms <= 2000);
  });

  test.each([{ baseDelayMs: 500 }, { factor: 2 }, { maxDelayMs: 30_000 }, { jitter: 'full' }])(
    'is the textbook one once %o is set, on the policy or the call',
    async (option) => {
      expect([await delaysOf(502, option), await delaysOf(502, {}, option)]).toEqual(times(2, () => [250, 500, 1000]));
    },
  );
});
