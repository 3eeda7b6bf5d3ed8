import { expect, test } from 'vitest';
import { VANISHED_MS, WaitQueue } from '../../src/dependency/wait-queue.ts';
import { times } from '../support/helpers.js';

function queueOf(size) {
  const [queue, woken] = [new WaitQueue(), []];
  const places = times(size, (index) => queue.join({ wake: () => woken.push(index) }, 0));
  return { queue, places, woken };
}

test('calls go in the order they came, and each that leaves wakes the next', () => {
  const { queue, places, woken } = queueOf(3);
  expect(places.map((place) => queue.isNext(place, 0))).toEqual([true, false, false]);
  for (const place of places) queue.leave(place);
  expect([woken, queue.size]).toEqual([[1, 2], 0]);
});

test('leaving from behind the head wakes nobody, and counts once', () => {
  const { queue, places, woken } = queueOf(4);
  for (const index of [1, 3, 1]) queue.leave(places[index]);
  expect([woken, queue.size]).toEqual([[], 2]);
  queue.join({ wake: () => woken.push('new') }, 0);
  queue.wakeAll();
  expect(woken).toEqual([0, 2, 'new']);
});

test('wakeHead wakes one call, if there is one', () => {
  const { queue, woken } = queueOf(2);
  queue.wakeHead();
  new WaitQueue().wakeHead();
  expect(woken).toEqual([0]);
});

test('a head that oversleeps is dropped, and goes to the back if it was only late', () => {
  const { queue, places } = queueOf(2);
  const [late, second] = places;
  queue.wait(late, 0, 300);
  const goneAt = 300 + VANISHED_MS;
  expect([queue.isNext(second, goneAt - 1), queue.isNext(second, goneAt), queue.size]).toEqual([false, true, 1]);
  expect([queue.isNext(late, goneAt), queue.size]).toEqual([false, 2]);
  queue.leave(second);
  expect(queue.isNext(late, goneAt)).toBe(true);
});

test('a late head that nobody has missed keeps its turn', () => {
  const { queue, places } = queueOf(2);
  expect(queue.isNext(places[0], 60_000)).toBe(true);
});

test.each([
  [1, 0, 1],
  [1, 250, 250],
  [1000, Infinity, 1000],
  [2001, Infinity, 3000],
])('in a queue of %d, a wait of %d ms sleeps for %d', (size, ms, sleepMs) => {
  const { queue, places } = queueOf(size);
  expect(queue.wait(places.at(-1), 0, ms)).toEqual({ type: 'wait', ms: sleepMs });
});
