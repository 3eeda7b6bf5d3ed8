import { virtualClock } from 'secondwind/testing';
import { expect, test } from 'vitest';
import { rateBreaker } from '../../src/control/rate-breaker.ts';

/** `opensAt('x.')` records a failure and a success, and gives the index of the first that opens the circuit, or -1. */
function setUp(options) {
  const clock = virtualClock();
  const breaker = rateBreaker(options)({ clock });
  const opensAt = (marks, tookMs = 0) =>
    [...marks].findIndex((mark) => breaker.record(mark === 'x', false, clock.now() - tookMs));
  return { clock, breaker, opensAt };
}

test.each([
  [undefined, 'x'.repeat(30), 19],
  [{ minCalls: 4 }, '...xxx', 5],
  [{ minCalls: 4 }, '..x..x..x', -1],
  [{ minCalls: 2, failureRate: 1 }, '.xxxxx', -1],
])('with %j, %s opens it at %d', (options, marks, index) => {
  expect(setUp(options).opensAt(marks)).toBe(index);
});

test('a slow success counts as a failure, if slowCallMs is set', () => {
  const opensAt = (slowCallMs, tookMs) => setUp({ minCalls: 2, slowCallMs }).opensAt('..', tookMs);
  expect([opensAt(100, 99), opensAt(100, 100), opensAt(undefined, 1e9)]).toEqual([-1, 1, -1]);
});

test('failures leave with the window', async () => {
  const { clock, opensAt } = setUp({ minCalls: 4, windowMs: 1000 });
  expect(opensAt('xxx')).toBe(-1);
  await clock.advance(1050);
  expect(opensAt('...xxx')).toBe(5);
});

test('it passes the opening options on', () => {
  expect(setUp({ openMs: 123 }).breaker.openMs).toBe(123);
});

test.each([
  [{ failureRate: 50 }, 'such as 0.5 for 50%'],
  [{ failureRate: 0 }, 'rateBreaker.failureRate must be'],
  [{ minCalls: 1.5 }, 'rateBreaker.minCalls must be'],
  [{ clock: {} }, 'with its parentheses'],
])('%j is refused', (options, message) => {
  expect(() => rateBreaker(options)).toThrow(message);
});
