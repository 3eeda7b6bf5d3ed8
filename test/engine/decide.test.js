import { describe, expect, test, vi } from 'vitest';
import { decide } from '../../src/engine/decide.ts';

const transient = (retryAfterMs) => ({ kind: 'transient', mayHaveApplied: true, retryAfterMs });
const FACTS = Object.freeze({
  failure: { error: new Error('down'), value: undefined, attempt: 1 },
  verdict: transient(),
  interruption: undefined,
  isUnsafe: false,
  isSpent: false,
  attempts: 1,
  maxAttempts: 4,
  isBlocked: false,
  canFailOver: false,
  remainingMs: Infinity,
  previousBackoffMs: undefined,
});
const SETTINGS = { baseDelayMs: 100, factor: 2, maxDelayMs: 30_000, jitter: 'none', maxRetryAfterMs: 60_000 };

/** Its inputs are frozen, so a decision that changed them would throw. */
const decision = (facts, settings) =>
  decide(Object.freeze({ ...FACTS, ...facts }), Object.freeze({ ...SETTINGS, random: () => 0.5, ...settings }));
const stop = (reason) => ({ type: 'stop', reason });
const retry = (delayMs, backoffMs = delayMs) => ({ type: 'retry', delayMs, backoffMs });

describe('stopping', () => {
  test.each([
    ['permanent', { verdict: { kind: 'permanent' }, interruption: 'deadline' }],
    ['permanent', { verdict: { kind: 'aborted' } }],
    ['aborted', { verdict: { kind: 'aborted' }, interruption: 'aborted' }],
    ['deadline', { interruption: 'deadline', isUnsafe: true }],
    ['already-retried', { verdict: { kind: 'already-retried' }, isUnsafe: true }],
    ['unsafe', { isUnsafe: true, attempts: 4 }],
    ['unsafe', { isSpent: true, attempts: 4 }],
    ['attempts', { attempts: 4, isBlocked: true }],
    ['circuit-open', { isBlocked: true, verdict: transient(60_001) }],
    ['retry-after', { verdict: transient(60_001), remainingMs: 1 }],
    ['deadline', { remainingMs: 100 }],
    ['deadline', { verdict: transient(5000), remainingMs: 5000 }],
  ])('the reason is %s, before any other, for %j', (reason, facts) => {
    expect(decision(facts)).toEqual(stop(reason));
  });
});

describe('retrying', () => {
  test.each([
    [{}, retry(100)],
    [{ attempts: 3 }, retry(400)],
    [{ remainingMs: 101 }, retry(100)],
    [{ verdict: transient(50) }, retry(100)],
    [{ verdict: transient(60_000) }, retry(60_000, 100)],
  ])('%j gives %j', (facts, expected) => {
    expect(decision(facts)).toEqual(expected);
  });

  test('decorrelated jitter grows from the previous backoff', () => {
    expect(decision({ previousBackoffMs: 300 }, { jitter: 'decorrelated' })).toEqual(retry(500));
  });

  test('a failover does not wait, whatever the failed target asked for, but lifts no other limit', () => {
    expect(decision({ canFailOver: true, verdict: transient(1e6), remainingMs: 1 })).toEqual(retry(0, 100));
    expect(decision({ canFailOver: true, isUnsafe: true })).toEqual(stop('unsafe'));
    expect(decision({ canFailOver: true, attempts: 4 })).toEqual(stop('attempts'));
  });
});

describe('the backoff option', () => {
  test('is given the failure, and is asked only if a retry may follow', () => {
    const backoff = vi.fn(() => 7);
    expect([decision({}, { backoff }), decision({ attempts: 4 }, { backoff })]).toEqual([retry(7), stop('attempts')]);
    expect(backoff.mock.calls).toEqual([[FACTS.failure]]);
  });

  test('ends the call with what it throws', () => {
    const backoff = () => {
      throw 'oops';
    };
    expect(decision({}, { backoff })).toEqual({ ...stop('permanent'), hookError: { error: 'oops' } });
  });

  test.each([Number.NaN, -1, Infinity, '5', undefined])('may not give %s', (ms) => {
    expect(decision({}, { backoff: () => ms }).hookError.error.message).toContain('backoff() must be');
  });
});

describe('with reconcile', () => {
  const unsafe = (facts) => decision({ isUnsafe: true, ...facts }, { reconcile() {} });
  const reconcile = (delayMs, limit) => ({ type: 'reconcile', delayMs, backoffMs: 100, limit });

  test.each([
    [{}, reconcile(100)],
    [{ canFailOver: true }, reconcile(100)],
    [{ verdict: transient(2000) }, reconcile(2000)],
    [{ maxAttempts: 1 }, reconcile(100, 'attempts')],
    [{ isBlocked: true }, reconcile(100, 'circuit-open')],
    [{ isSpent: true }, reconcile(100, 'unsafe')],
    [{ verdict: transient(60_001) }, reconcile(100, 'retry-after')],
    [{ remainingMs: 80 }, reconcile(40, 'deadline')],
    [{ remainingMs: 80, maxAttempts: 1 }, reconcile(40, 'attempts')],
  ])('an unknown outcome is settled even if no retry can follow: %j', (facts, expected) => {
    expect(unsafe(facts)).toEqual(expected);
  });

  test('it is not asked about a safe call, a permanent failure or after an abort', () => {
    expect(unsafe({ isUnsafe: false })).toEqual(retry(100));
    expect(unsafe({ verdict: { kind: 'permanent' } })).toEqual(stop('permanent'));
    expect(unsafe({ interruption: 'aborted' })).toEqual(stop('aborted'));
  });
});
