import { CircuitOpenError, createPolicy } from 'secondwind';
import { expect, test } from 'vitest';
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

test('a retry goes to an untried target at once, and backs off when all have been tried', async () => {
  const { run, sent } = setUp({ prefer: 'first' });
  await rejection(run(down));
  expect(sent).toEqual(['a@0', 'b@0', 'c@0', 'a@2000']);
});

test.each([
  [withStatus(429), 500],
  [withStatus(429, { 'retry-after': '3' }), 3000],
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

test.each([false, true])("a replica's own wait binds it alone (throttle: %s)", async (throttle) => {
  const { clock, run, sent } = setUp({ prefer: 'first', throttle });
  const serve = (target) => target === 'b' || Promise.reject(withStatus(503, { 'retry-after': '3600' }));
  await run(serve);
  await run(serve);
  await clock.advance(60_000);
  await run(serve);
  expect(sent).toEqual(['a@0', 'b@0', 'b@0', 'a@60000', 'b@60000']);
});
