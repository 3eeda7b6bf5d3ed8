import { createFetch, retry } from 'secondwind';
import { faultyFetch, faultyFunction, seededRandom, virtualClock } from 'secondwind/testing';
import { expect, test, vi } from 'vitest';
import { down, rejection, times, virtual } from '../support/helpers.js';

test('timers fire in order of time, then of setting, and cancelled ones do not', async () => {
  const clock = virtualClock();
  const random = seededRandom(5);
  const fired = [];
  const timers = times(500, (id) => ({ id, ms: Math.floor(random() * 50), isCancelled: random() < 0.4 }));
  const cancels = timers.map(({ id, ms }) => clock.setTimer(() => fired.push([id, clock.now()]), ms));
  for (const { id, isCancelled } of timers) if (isCancelled) cancels[id]();
  await clock.advance(60);
  expect(fired).toEqual(
    timers
      .filter((timer) => !timer.isCancelled)
      .sort((a, b) => a.ms - b.ms)
      .map(({ id, ms }) => [id, ms]),
  );
  expect([clock.now(), clock.pending]).toEqual([60, 0]);
});

test('run waits for real work between timers', async () => {
  const clock = virtualClock();
  await clock.run(() => new Promise((resolve) => setTimeout(resolve, 1)).then(() => clock.sleep(1e6)));
  expect(clock.now()).toBe(1e6);
});

test('run reports endless work', async () => {
  const clock = virtualClock({ maxTimers: 100 });
  await expect(clock.run(retry(down, { clock, maxAttempts: Infinity }))).rejects.toThrow('unfinished after 100 timers');
});

test('a seed gives the same even numbers each time', () => {
  const draw = (seed) => times(10_000, seededRandom(seed));
  expect(draw(1)).toEqual(draw(1));
  expect(draw(1)).not.toEqual(draw(2));
  expect(draw(1).filter((value) => value < 0.25).length / 10_000).toBeCloseTo(0.25, 1);
});

test('faultyFunction follows its plan', async () => {
  const { clock, options } = virtual({ timeoutMs: 100, maxAttempts: 5 });
  const real = vi.fn(() => 'ok');
  const faults = [
    { error: 'ECONNRESET', applied: true },
    { status: 429, headers: { 'retry-after': '30' } },
    { latencyMs: Infinity },
  ];
  const faulty = faultyFunction(real, { clock, faults });
  expect(await clock.run(retry(faulty, options))).toBe('ok');
  expect([faulty.calls, real.mock.calls.length, clock.now() > 30_000]).toEqual([4, 2, true]);
});

test('faultyFetch fails at a rate', async () => {
  const fetch = faultyFetch(async () => new Response(), {
    faults: () => ({ status: 503 }),
    rate: 0.3,
    random: seededRandom(),
  });
  const responses = await Promise.all(times(1000, () => fetch('http://127.0.0.1/')));
  expect(responses.filter(({ ok }) => !ok).length / 1000).toBeCloseTo(0.3, 1);
});

test('an injected refusal lets an unkeyed POST be retried, and a lost response does not', async () => {
  const { clock, options } = virtual();
  const fetch = faultyFetch(async () => new Response(), {
    faults: [{ error: 'ECONNREFUSED' }, { error: 'ECONNRESET' }],
  });
  const error = await clock.run(rejection(createFetch({ ...options, fetch })('http://127.0.0.1/', { method: 'POST' })));
  expect([error.code, fetch.calls]).toEqual(['ECONNRESET', 2]);
});

test('a misspelt fault is reported', async () => {
  await expect(faultyFunction(down, { faults: [{ latency: 5 }] })()).rejects.toThrow('unknown option fault.latency');
});
