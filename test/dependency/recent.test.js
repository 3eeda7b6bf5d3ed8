import { expect, test } from 'vitest';
import { Recent } from '../../src/dependency/recent.ts';
import { times } from '../support/helpers.js';

function setUp() {
  const recent = new Recent(
    (key) => ({ key }),
    ({ isBusy }) => !!isBusy,
  );
  let others = 0;
  return { recent, first: recent.get('first'), useOthers: (count) => times(count, () => recent.get(`${others++}`)) };
}

test('a value is made once for its key, and never by peek', () => {
  const { recent, first } = setUp();
  expect(recent.get('first')).toBe(first);
  expect([recent.peek('first'), recent.peek('other'), recent.values()]).toEqual([first, undefined, [{ key: 'first' }]]);
});

test('a key in use is kept, and listed once', () => {
  const { recent, first, useOthers } = setUp();
  for (let round = 0; round < 5; round++) {
    useOthers(5000);
    expect(recent.get('first')).toBe(first);
  }
  expect(recent.values().filter((value) => value === first)).toHaveLength(1);
});

test('an idle key is hidden from peek, and then dropped', () => {
  const { recent, first, useOthers } = setUp();
  useOthers(5000);
  expect([recent.peek('first'), recent.values().includes(first)]).toEqual([undefined, true]);
  useOthers(5000);
  expect(recent.get('first')).not.toBe(first);
});

test('a value that must be kept stays until it need not, and the rest are bounded', () => {
  const { recent, first, useOthers } = setUp();
  first.isBusy = true;
  useOthers(29_999);
  expect([recent.values().includes(first), recent.values().length]).toEqual([true, 10_001]);
  first.isBusy = false;
  useOthers(1);
  expect(recent.values().includes(first)).toBe(false);
});
