import { expect, test } from 'vitest';
import { SUCCESSES_OF_CALM, TrackRecord } from '../../src/control/track-record.ts';
import { times } from '../support/helpers.js';

function setUp() {
  let now = 1000;
  const record = new TrackRecord({ now: () => now });
  /** Makes calls one after another, each of which takes `ms`. */
  const calls =
    (end) =>
    (count, ms = 10) =>
      times(count, () => {
        const startedAt = now;
        record.beginCall();
        now += ms;
        end(startedAt);
        record.endCall();
      });
  return {
    record,
    succeed: calls((startedAt) => record.addSuccess(startedAt)),
    fail: calls((startedAt) => record.addFailure(startedAt, true)),
    failOutsideRun: calls((startedAt) => record.addFailure(startedAt, false)),
  };
}

test('a run starts with its first attempt, and ends with a success', () => {
  const { record, succeed, fail, failOutsideRun } = setUp();
  succeed(2);
  fail(3, 100);
  failOutsideRun(5, 70);
  expect(record).toMatchObject({ run: 3, runStartedAt: 1020, failureMs: 70, successesInARow: 0, successes: 2 });
  succeed(1);
  expect(record).toMatchObject({ run: 0, successesInARow: 1, successes: 3 });
});

test('a run never starts before the last success', () => {
  const { record, succeed } = setUp();
  succeed(5, 1000);
  record.addFailure(0, true);
  expect(record.runStartedAt).toBe(6000);
});

test('the usual run follows the recent runs, and fades once they stop', () => {
  const { record, succeed, fail } = setUp();
  times(50, () => [fail(4), succeed(1)]);
  expect(record.usualRun).toBeCloseTo(4, 1);
  succeed(50);
  expect(record.usualRun).toBeCloseTo(0, 1);
});

test('a run that is forgotten does not count as usual', () => {
  const { record, succeed, fail } = setUp();
  fail(100);
  record.forgetRun();
  succeed(1);
  expect(record.usualRun).toBe(0);
});

test('the means follow the recent calls, and leave out a success that was not timed', () => {
  const { record, succeed } = setUp();
  succeed(3, 200);
  record.addSuccess(undefined);
  expect(record).toMatchObject({ successMs: 200, gapMs: 200, successes: 4, lastSuccessAt: 1600 });
  succeed(300, 20);
  expect([Math.round(record.successMs), Math.round(record.gapMs)]).toEqual([20, 20]);
});

test('it is partly down while new calls both succeed and fail, until calm returns', () => {
  const { record, succeed, fail } = setUp();
  succeed(50);
  fail(50, 100);
  expect(record.isPartlyDown).toBe(false);
  times(20, () => [succeed(1, 50), fail(1, 50)]);
  succeed(SUCCESSES_OF_CALM - 1);
  expect(record.isPartlyDown).toBe(true);
  succeed(1);
  expect(record.isPartlyDown).toBe(false);
});

test('a partial outage that becomes total is no longer partial', () => {
  const { record, succeed, fail } = setUp();
  times(20, () => [succeed(1, 50), fail(1, 50)]);
  expect(record.isPartlyDown).toBe(true);
  fail(20, 100);
  expect(record.isPartlyDown).toBe(false);
});

test('calls that pile up during trouble are not taken for the healthy number', () => {
  const { record, fail } = setUp();
  times(8, () => record.beginCall());
  times(8, () => record.endCall());
  fail(1);
  times(100, () => record.beginCall());
  expect(record.healthyCalls).toBe(8);
});

test('few busy calls are timed, but all are during trouble', () => {
  const { record, fail } = setUp();
  const timedOf = (count) => times(count, () => record.beginCall() ?? record.wantsTiming).filter(Boolean).length;
  const timed = timedOf(1000);
  expect([timed > 0, timed < 200]).toEqual([true, true]);
  fail(1, 0);
  expect(timedOf(1000)).toBe(1000);
});
