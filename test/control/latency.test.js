import { seededRandom } from 'secondwind/testing';
import { expect, test } from 'vitest';
import { LatencyQuantile } from '../../src/control/latency.ts';
import { times } from '../support/helpers.js';

function estimateAfter(samples, quantile) {
  const latency = new LatencyQuantile(quantile);
  for (const ms of samples) latency.add(ms);
  return latency.estimateMs;
}

test('there is no estimate before 20 samples', () => {
  expect([19, 20].map((count) => estimateAfter(times(count, Number), 0.5))).toEqual([Infinity, 10]);
});

test.each([0.5, 0.9, 0.99])('it finds the %d quantile of an even spread', (quantile) => {
  const samples = times(5000, seededRandom(1));
  expect(Math.abs(estimateAfter(samples, quantile) - quantile)).toBeLessThan((1 - quantile) / 2);
});

test('one outlier does not move it', () => {
  expect(estimateAfter([1e6, ...Array(99).fill(10)], 0.95)).toBe(10);
});

test.each([
  [10, 500],
  [500, 10],
])('it follows a change from %d to %d ms', (before, after) => {
  expect(estimateAfter([...Array(5000).fill(before), ...Array(300).fill(after)], 0.95)).toBe(after);
});
