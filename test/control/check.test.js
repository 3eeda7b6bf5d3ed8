import { describe, expect, test } from 'vitest';
import {
  aBoolean,
  aCount,
  aFunction,
  aLimit,
  anAmount,
  anObject,
  aPositive,
  aString,
  check,
  checkCalled,
  listOf,
  oneOf,
  withOptions,
} from '../../src/control/check.ts';

const RULES = { aBoolean, aCount, aFunction, aLimit, anAmount, anObject, aPositive, aString };

test.each([
  ['aLimit', [0, 0.5, Infinity], [-1, Number.NaN, '1']],
  ['anAmount', [0, 0.5], [-1, Infinity, Number.NaN]],
  ['aPositive', [0.5, Infinity], [0, Number.NaN]],
  ['aCount', [1, Infinity], [0, 1.5, Number.NaN, 1n]],
  ['aFunction', [String], [{}, null]],
  ['aBoolean', [true, false], [0, 'true']],
  ['aString', ['a'], ['', ' ', 1]],
  ['anObject', [{}, []], [null, String]],
])('%s takes %o, and says what it expected of %o', (name, good, bad) => {
  expect(good.map(RULES[name])).toEqual(good.map(() => false));
  expect(bad.map(RULES[name])).toEqual(bad.map(() => expect.stringMatching(/^an? /)));
});

test('oneOf names its choices', () => {
  expect(['a', 'c'].map(oneOf('a', 'b'))).toEqual([false, 'one of a, b']);
});

test('listOf wants an array, and checks each item', () => {
  const expected = 'an array, each item a whole number > 0';
  expect([[], [1, 2], [1, 0], 1].map(listOf(aCount))).toEqual([false, false, expected, expected]);
});

test('check names the option, and not its value', () => {
  expect(() => check('size', 1, aCount)).not.toThrow();
  expect(() => check('size', 'SECRET', aCount)).toThrow(new TypeError('secondwind: size must be a whole number > 0'));
});

test("checkCalled knows a factory's environment from its options", () => {
  expect([checkCalled('make', undefined), checkCalled('make', { ratio: 1 })]).toEqual([undefined, undefined]);
  expect(() => checkCalled('make', { clock: {} })).toThrow('pass make(), with its parentheses');
});

describe('withOptions', () => {
  const base = Object.freeze({ maxAttempts: 4, name: 'base' });
  const rules = { maxAttempts: aCount, name: aString };

  test('lays options over a copy, where undefined changes nothing', () => {
    expect(withOptions(base, { maxAttempts: 2, name: undefined }, rules)).toEqual({ maxAttempts: 2, name: 'base' });
    expect(withOptions(base, undefined, rules)).toBe(base);
  });

  test('reads inherited options', () => {
    expect(withOptions(base, Object.create({ name: 'own' }), rules).name).toBe('own');
  });

  test.each([
    [null, '', 'options must be an object'],
    [3, 'retry.', 'retry must be an object'],
    [{ maxAttempts: 0 }, 'retry.', 'retry.maxAttempts must be a whole number > 0'],
    [{ nmae: 'x' }, '', 'unknown option nmae: use one of maxAttempts, name'],
    [{ maxRetries: 3 }, '', 'use maxAttempts, which counts the first try'],
  ])('refuses %j', (options, prefix, message) => {
    expect(() => withOptions(base, options, rules, prefix)).toThrow(message);
  });
});
