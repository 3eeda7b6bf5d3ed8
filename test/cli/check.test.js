import { expect, test } from 'vitest';
import { simulateWith } from './run.js';

const files = {
  'good.json': '{ "maxAttempts": 3, "budget": false, "breaker": false }',
  'hasty.json': '{ "maxAttempts": 3, "timeoutMs": 1, "baseDelayMs": 100 }',
};

test('--check passes a policy that holds up', () => {
  const { code, out, err } = simulateWith(files, 'fail-once --policy good.json --check');
  expect([code, err]).toEqual([0, '']);
  expect(out).toContain('Ship good.json: it holds up in fail-once.');
});

test('a miss exits with 1 only under --check, with changed numbers too', () => {
  const line = 'fail-once --calls 5 --policy hasty.json';
  expect(simulateWith(files, line).code).toBe(0);
  const { code, err } = simulateWith(files, `${line} --check`);
  expect([code, err]).toEqual([1, expect.stringContaining('in fail-once, hasty.json: Falls short: no call succeeds')]);
});

test('the advice names the option without which the policy holds up', () => {
  const { advice } = JSON.parse(simulateWith(files, 'fail-once --policy good.json --policy hasty.json --json').out);
  expect(advice).toMatchObject([
    { policy: 'good.json', ship: true },
    { policy: 'hasty.json', ship: false, option: 'timeoutMs' },
  ]);
});
