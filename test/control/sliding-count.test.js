import { seededRandom } from 'secondwind/testing';
import { expect, test } from 'vitest';
import { SlidingCount } from '../../src/control/sliding-count.ts';

test('an event stays for its window, and at most a twentieth more', () => {
  const count = new SlidingCount(1000);
  const totals = [count.add(0, 2), count.add(500, 1), count.add(1049, 0), count.add(1050, 0), count.add(1550, 0)];
  expect(totals).toEqual([2, 3, 3, 1, 0]);
});

test('a long silence empties it, without a step for each slice that has passed', () => {
  const count = new SlidingCount(1000);
  expect([count.add(0, 5), count.add(1e15, 1)]).toEqual([5, 1]);
});

test('an endless window forgets nothing', () => {
  const count = new SlidingCount(Infinity);
  expect([count.add(0, 1), count.add(1e12, 1)]).toEqual([1, 2]);
});

test('it agrees with a list of every event', () => {
  const [count, random, events] = [new SlidingCount(1000), seededRandom(1), []];
  for (let now = 0; events.length < 500; now += random() ** 8 * 1500) {
    events.push(now);
    const within = (ms) => events.filter((at) => at >= now - ms).length;
    const total = count.add(now, 1);
    expect(total).toBeGreaterThanOrEqual(within(1000));
    expect(total).toBeLessThanOrEqual(within(1050));
  }
});
