import { expect, test } from 'vitest';
import { Throttle } from '../../src/control/throttle.ts';
import { times } from '../support/helpers.js';

/** A throttle that sent 11 attempts at 0, and had one refused. */
function refusedOnce(waitMs) {
  const throttle = new Throttle();
  times(11, () => throttle.onSend(0));
  throttle.onRefused(0, 0, waitMs);
  return throttle;
}

/** Sends as soon as it may, and gives the wait for the next attempt. */
function nextGap(throttle) {
  const now = throttle.readyAt;
  throttle.onSend(now);
  return throttle.readyAt - now;
}

/** Sends as fast as it may, up to 1,000 a second, to a server that accepts `limitAt(second)` in each second. */
function drive(seconds, limitAt) {
  const throttle = new Throttle();
  const counts = times(seconds, () => ({ accepted: 0, refused: 0 }));
  for (let now = 0; now < seconds * 1000; now = Math.max(now + 1, throttle.readyAt)) {
    const second = Math.floor(now / 1000);
    const isAccepted = counts[second].accepted < limitAt(second);
    counts[second][isAccepted ? 'accepted' : 'refused']++;
    throttle.onSend(now);
    if (isAccepted) throttle.onAccepted(now);
    else throttle.onRefused(now, now);
  }
  return counts;
}

test('it holds nothing back before a refusal', () => {
  const throttle = new Throttle();
  times(1000, () => throttle.onSend(50));
  expect(throttle.readyAt).toBeLessThanOrEqual(50);
});

test.each([
  [undefined, 1000, 100],
  [200, 200, 100],
  [10_000, 10_000, 1000],
  [600_000, 600_000, 6000],
])('a refusal that asks for %s pauses it for %d ms, and then spaces attempts by %d ms', (waitMs, pauseMs, gapMs) => {
  const throttle = refusedOnce(waitMs);
  expect([throttle.readyAt, nextGap(throttle)]).toEqual([pauseMs, gapMs]);
});

test('only an attempt sent after the pause raises the pace', () => {
  const throttle = refusedOnce();
  throttle.onAccepted(0);
  expect(nextGap(throttle)).toBe(100);
  throttle.onAccepted(1000);
  expect(nextGap(throttle)).toBeLessThan(100);
});

test('a pause is never shortened', () => {
  const throttle = new Throttle();
  throttle.pauseUntil(500);
  throttle.pauseUntil(100);
  expect(throttle.readyAt).toBe(500);
});

test('it goes stale two minutes after its last attempt', () => {
  const throttle = refusedOnce();
  expect([throttle.isStale(120_000), throttle.isStale(120_001), new Throttle().isStale(1e9)]).toEqual([
    false,
    true,
    false,
  ]);
});

test('it settles near a limit, and is seldom refused', () => {
  const settled = drive(120, () => 50).slice(20);
  const mean = (name) => settled.reduce((sum, counts) => sum + counts[name], 0) / settled.length;
  expect(mean('accepted')).toBeGreaterThan(45);
  expect(mean('refused')).toBeLessThan(2.5);
});

test('it forgets a limit that was lifted', () => {
  expect(drive(90, (second) => (second < 30 ? 50 : Infinity)).at(-1)).toEqual({ accepted: 1000, refused: 0 });
});
