import { virtualClock } from 'secondwind/testing';
import { expect, test } from 'vitest';
import { windowBudget } from '../../src/control/window-budget.ts';
import { times } from '../support/helpers.js';

function setUp(options, calls = 0) {
  const clock = virtualClock();
  const budget = windowBudget(options)({ clock });
  times(calls, budget.onCall);
  return { clock, budget, drain: () => times(100, budget.acquire).filter(Boolean).length };
}

test.each([
  [undefined, 0, 10],
  [undefined, 305, 30],
  [{ ratio: 0.5, minRetries: 0 }, 9, 4],
  [{ minRetries: 0 }, 9, 0],
])('%j with %d calls grants %d retries', (options, calls, granted) => {
  expect(setUp(options, calls).drain()).toBe(granted);
});

test('it refuses at once, and a refusal spends nothing', () => {
  const { budget } = setUp({ ratio: 1, minRetries: 1 }, 1);
  expect([budget.tokens, budget.acquire(), budget.acquire(), budget.tokens]).toEqual([1, true, false, 0]);
  budget.onCall();
  expect(budget.tokens).toBe(1);
});

test('calls and retries leave with the window, and tokens never fall below 0', async () => {
  const { clock, budget, drain } = setUp({ windowMs: 1000 }, 500);
  await clock.advance(500);
  expect(drain()).toBe(50);
  await clock.advance(550);
  expect([budget.tokens, drain()]).toEqual([0, 0]);
  await clock.advance(500);
  expect(drain()).toBe(10);
});

test('each dependency has a budget of its own', () => {
  const [make, clock] = [windowBudget({ minRetries: 1 }), virtualClock()];
  expect(times(2, () => make({ clock }).acquire())).toEqual([true, true]);
});

test.each([
  [{ ratio: -1 }, 'windowBudget.ratio must be'],
  [{ windowMs: 0 }, 'windowBudget.windowMs must be'],
  [{ clock: {} }, 'with its parentheses'],
])('%j is refused', (options, message) => {
  expect(() => windowBudget(options)).toThrow(message);
});
