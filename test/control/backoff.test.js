import { describe, expect, test } from 'vitest';
import { aboveFloor, backoffMs } from '../../src/control/backoff.ts';

const settings = (jitter, draw = 0.5, fields = {}) => ({
  baseDelayMs: 100,
  factor: 2,
  maxDelayMs: 1000,
  jitter,
  random: () => draw,
  ...fields,
});

describe('backoffMs', () => {
  test.each([
    ['none', [100, 200, 800, 1000]],
    ['full', [25, 50, 200, 250]],
    ['equal', [62.5, 125, 500, 625]],
  ])('%s jitter draws under a ceiling that grows to the cap', (jitter, expected) => {
    expect([0, 1, 3, 4].map((index) => backoffMs(settings(jitter, 0.25), index))).toEqual(expected);
  });

  test('decorrelated jitter draws between the base and three times the previous wait', () => {
    const next = (previousMs, draw) => backoffMs(settings('decorrelated', draw), 9, previousMs);
    expect([next(undefined, 0.5), next(200, 0), next(200, 1), next(900, 1)]).toEqual([200, 100, 600, 1000]);
  });

  test('a power that overflows gives the cap, or 0 from a base of 0', () => {
    expect([100, 0].map((baseDelayMs) => backoffMs(settings('none', 0, { baseDelayMs }), 5000))).toEqual([1000, 0]);
  });
});

describe('aboveFloor', () => {
  test('without jitter, it is the longer of the two', () => {
    expect([10, 900].map((delayMs) => aboveFloor(settings('none'), delayMs, 500, Infinity))).toEqual([500, 900]);
  });

  test.each([
    ['half the floor', 2000, Infinity, 1000],
    ['the base at least', 10, Infinity, 100],
    ['5 s at most', 60_000, Infinity, 5000],
    ['half of what the deadline leaves', 2000, 2400, 200],
  ])('it starts 1 ms above the floor, and spreads over %s', (_, floorMs, remainingMs, spreadMs) => {
    const waits = [0, 1].map((draw) => aboveFloor(settings('full', draw), 0, floorMs, remainingMs));
    expect(waits).toEqual([floorMs + 1, floorMs + 1 + spreadMs]);
  });

  test('only a backoff beyond the spread is kept', () => {
    expect([3000, 3001].map((delayMs) => aboveFloor(settings('full'), delayMs, 2000, Infinity))).toEqual([2501, 3001]);
  });
});
