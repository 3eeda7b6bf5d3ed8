import { CircuitOpenError, createPolicy } from 'secondwind';
import { describe, expect, test } from 'vitest';
import { coded, down, never, rejection, times, virtual, withStatus } from '../support/helpers.js';

const trips = { minFailures: 1, minDurationMs: 0 };

function setUp(overrides) {
  const { clock, options } = virtual({ targets: ['a', 'b', 'c'], jitter: 'none', ...overrides });
  const policy = createPolicy(options);
  const sent = [];
  const run = (serve, callOptions) =>
    clock.run(policy.run(({ target }) => sent.push(`${target}@${clock.now()}`) && serve(target), callOptions));
  return { clock, policy, sent, run };
}

describe.each(['dead', 'hanging'])('with one of three replicas %s', (fault) => {
  test.each([1, 2, 3])('calls go around it, and it comes back (seed %d)', async (seed) => {
    const { clock, options } = virtual({ targets: ['a', 'b', 'bad'], timeoutMs: 200 }, seed);
    const policy = createPolicy(options);
    const attempts = [];
    const calls = [];
    async function serve({ target }) {
      attempts.push({ target, at: clock.now() });
      if (target !== 'bad' || clock.now() >= 30_000) return clock.sleep(10 + 20 * options.random());
      return fault === 'dead' ? Promise.reject(coded('ECONNREFUSED')) : never();
    }
    await clock.run(async () => {
      while (clock.now() < 36_000) {
        calls.push(policy.run(serve).catch(() => {}));
        await clock.sleep(-5 * Math.log(1 - options.random()));
      }
      await Promise.all(calls);
    });
    function badShare(from, to) {
      const between = attempts.filter(({ at }) => at >= from && at < to);
      return between.filter(({ target }) => target === 'bad').length / between.length;
    }
    expect(policy.stats().successes / calls.length).toBeGreaterThanOrEqual(0.999);
    expect(badShare(5000, 30_000)).toBeLessThan(0.02);
    expect(badShare(34_000, 35_000)).toBeGreaterThan(0.2);
  });
});

test('a retry goes to an untried target at once, and backs off when all have been tried', async () => {
  const { run, sent } = setUp({ prefer: 'first' });
  await rejection(run(down));
  expect(sent).toEqual(['a@0', 'b@0', 'c@0', 'a@2000']);
});

test.each([
  [withStatus(429), 500],
  [withStatus(503, { 'retry-after': '3' }), 3000],
  [new Error('unrecognised'), 500],
])("%s is not the target's own failure, so the retry waits", async (error, ms) => {
  const { run, sent } = setUp({ prefer: 'first' });
  await run((target) => target === 'b' || Promise.reject(error));
  expect(sent).toEqual(['a@0', `b@${ms}`]);
});

test('an unsafe call fails over only if it was not applied', async () => {
  const { run, sent } = setUp({ prefer: 'first', idempotent: false });
  await rejection(run((target) => Promise.reject(coded(target === 'a' ? 'ECONNREFUSED' : 'ECONNRESET'))));
  expect(sent).toEqual(['a@0', 'b@0']);
});

test('first attempts go to the less busy', async () => {
  const { policy } = setUp({ targets: ['a', 'b'] });
  times(100, () => policy.run(never));
  expect(policy.stats().targets).toEqual(['a', 'b'].map((target) => ({ target, state: 'closed', inFlight: 50 })));
});

test('each target has a breaker, and the policy is open when all are', async () => {
  const events = [];
  const onEvent = ({ type, index, state }) => state && events.push(`${index ?? type} ${state}`);
  const { clock, policy, run, sent } = setUp({ targets: ['a', 'b'], prefer: 'first', breaker: trips, onEvent });
  await run((target) => target === 'b' || down());
  await rejection(run(down));
  expect(await rejection(run(down))).toBeInstanceOf(CircuitOpenError);
  await clock.advance(500);
  await run(() => 1);
  expect(sent).toEqual(['a@0', 'b@0', 'b@0', 'a@500']);
  expect(events).toEqual([
    '0 open',
    '1 open',
    'state open',
    '0 half-open',
    'state half-open',
    '0 closed',
    'state closed',
  ]);
  policy.isolate();
  expect(await rejection(run(() => 1))).toBeInstanceOf(CircuitOpenError);
  policy.reset();
  expect(policy.stats().targets.map(({ state }) => state)).toEqual(['closed', 'closed']);
});

test("a function's list is read for each attempt, and equal plain objects keep their state", async () => {
  let hosts = ['a', 'b'];
  const { policy, run } = setUp({ targets: () => hosts.map((host) => ({ host })), prefer: 'first', breaker: trips });
  const serve = ({ host }) => (host === 'a' ? down() : host);
  expect([await run(serve), await run(serve), policy.stats().attempts]).toEqual(['b', 'b', 3]);
  hosts = ['c'];
  expect([await run(serve), policy.stats().targets.length]).toEqual(['c', 1]);
});

test('an empty or failing list refuses the call, names the cause, and recovers', async () => {
  let list = () => [];
  const { run } = setUp({ targets: () => list() });
  expect((await rejection(run(String))).cause.message).toMatch('targets() must be an array of 1 to');
  list = down;
  expect((await rejection(run(String))).cause.status).toBe(503);
  list = () => ['a'];
  expect(await run(String)).toBe('a');
});

test('wrong use throws', () => {
  expect(() => createPolicy({ targets: [] })).toThrow('targets must be an array of 1 to 10000 targets');
  expect(() => setUp().policy.wrap(String)).toThrow('wrap cannot pass a target on');
});
