import { CircuitOpenError, createFetch, createPolicy, explain } from 'secondwind';
import { describe, expect, test, vi } from 'vitest';
import { collectGarbage, down, rejection, times, track, virtual, withStatus } from '../support/helpers.js';
import { HTTP_CLIENTS } from '../support/http-clients.js';
import { serve } from '../support/server.js';

const EAGER = { maxAttempts: 1, breaker: { minFailures: 1, minDurationMs: 0, openMs: 60_000 } };

function setUp(settings) {
  const { clock, options } = virtual(settings);
  const policy = createPolicy(options);
  const run = (partition, operation = () => 'ok', more = {}) => policy.run(operation, { partition, ...more });
  const outcome = (partition, operation) => run(partition, operation).catch(({ name }) => name);
  return { clock, policy, run, outcome };
}

describe('a partition has its own', () => {
  test('breaker, and its events do not name it', async () => {
    const events = [];
    const { policy, outcome } = setUp({ ...EAGER, onEvent: (event) => events.push(event) });
    await outcome('secret', down);
    expect([await outcome('secret'), await outcome('b'), await outcome()]).toEqual(['CircuitOpenError', 'ok', 'ok']);
    expect(policy.state).toBe('closed');
    expect(events.filter(({ state }) => state)).toMatchObject([{ type: 'partition', state: 'open' }]);
    expect(events.filter(({ type }) => type === 'created')).toHaveLength(1);
    expect(JSON.stringify(events)).not.toContain('secret');
  });

  test("breaker, which other calls' failures do not open", async () => {
    const { outcome } = setUp(EAGER);
    await outcome(undefined, down);
    expect([await outcome(), await outcome(''), await outcome('a')]).toEqual([
      'CircuitOpenError',
      'CircuitOpenError',
      'ok',
    ]);
  });

  test('budget', async () => {
    const { clock, run } = setUp({ baseDelayMs: 0, breaker: false, budget: { burst: 2, maxWaitMs: 0 } });
    const attempts = [];
    for (const name of ['a', 'a', 'b', undefined])
      attempts.push(explain(await clock.run(rejection(run(name, down)))).attempts);
    expect(attempts).toEqual([3, 1, 3, 3]);
  });

  test('throttle', async () => {
    const { clock, run } = setUp({ throttle: true, maxAttempts: 1 });
    await rejection(run('a', () => Promise.reject(withStatus(429, { 'retry-after': '5' }))));
    const [a, b] = await clock.run(Promise.all([run('a', clock.now), run('b', clock.now)]));
    expect([a >= 5000, b]).toEqual([true, 0]);
  });
});

describe('its name', () => {
  test("may be the policy's, a wrapped function's or a call's", async () => {
    const { policy, outcome } = setUp({ ...EAGER, partition: 'a' });
    await rejection(policy.run(down));
    await rejection(policy.wrap(down, { partition: 'b' })());
    expect([await outcome('a'), await outcome('b'), await outcome('c')]).toEqual([
      'CircuitOpenError',
      'CircuitOpenError',
      'ok',
    ]);
  });

  test("may be a shard's number, even 0", async () => {
    const { outcome } = setUp(EAGER);
    await outcome(0, down);
    expect([await outcome(0), await outcome(1), await outcome()]).toEqual(['CircuitOpenError', 'ok', 'ok']);
  });

  test.each([
    ['an object', {}],
    ['a boolean', true],
    ['NaN', Number.NaN],
    ['a function', () => 'a'],
    ['a very long string', 'secret'.repeat(2000)],
  ])('may not be %s', async (_, partition) => {
    expect(() => createPolicy({ partition })).toThrow(/partition must be a string/);
    const error = await rejection((async () => createPolicy().run(String, { partition }))());
    expect(error.message).toMatch(/partition must be a string/);
    expect(error.message).not.toContain('secret');
  });
});

describe('partitions share', () => {
  test('the counts', async () => {
    const { policy, outcome } = setUp(EAGER);
    for (const [name, operation] of [['a', down], ['a'], ['b'], []]) await outcome(name, operation);
    expect(policy.stats()).toMatchObject({ calls: 4, successes: 2, failures: 2, refused: 1, attempts: 3 });
  });

  test('isolate, until reset', async () => {
    const { clock, policy, run, outcome } = setUp();
    await Promise.all(times(100, () => run('old')));
    const retrying = rejection(run('old', down));
    await clock.advance(0);
    policy.isolate();
    expect([await outcome('old'), await outcome('new')]).toEqual(['CircuitOpenError', 'CircuitOpenError']);
    expect(explain(await clock.run(retrying))).toMatchObject({ reason: 'circuit-open', attempts: 1 });
    policy.reset();
    expect([await outcome('old'), await outcome('new')]).toEqual(['ok', 'ok']);
  });

  test('reset', async () => {
    const { policy, outcome } = setUp(EAGER);
    await outcome('a', down);
    expect(await outcome('a')).toBe('CircuitOpenError');
    policy.reset();
    expect(await outcome('a')).toBe('ok');
  });

  test('maxConcurrent, and leave no place idle', async () => {
    const { clock, run } = setUp({ maxConcurrent: 3 });
    let running = 0;
    let most = 0;
    async function work() {
      most = Math.max(most, ++running);
      await clock.sleep(10);
      running--;
    }
    await clock.run(Promise.all(times(60, (index) => run(['a', 'b', 'c', 'd', undefined][index % 5], work))));
    expect([most, clock.now()]).toEqual([3, 200]);
  });

  test("maxConcurrent in turn, so that one's backlog does not hold another up", async () => {
    const { clock, run } = setUp({ maxConcurrent: 1 });
    const backlog = times(100, () => run('a', () => clock.sleep(10)));
    expect(await clock.run(run('b', clock.now))).toBeLessThanOrEqual(20);
    await clock.run(Promise.all(backlog));
  });

  test('a place that one is offered, and cannot use', async () => {
    const { clock, run } = setUp({ ...EAGER, maxConcurrent: 1 });
    track(run('a', () => clock.sleep(10).then(down)));
    const refused = track(run('a'));
    expect(await clock.run(run('b', clock.now))).toBe(10);
    expect(refused.error).toBeInstanceOf(CircuitOpenError);
  });

  test('maxConcurrent across a reset', async () => {
    const { clock, policy, run } = setUp({ maxConcurrent: 1 });
    run('a', () => clock.sleep(10));
    policy.reset();
    expect(await clock.run(run('a', clock.now))).toBe(10);
  });
});

describe('memory', () => {
  test('of 100,000 names, about 10,000 at most are kept', async () => {
    const budgets = [];
    function budget() {
      const own = { onCall() {}, acquire: () => true, record() {} };
      budgets.push(new WeakRef(own));
      return own;
    }
    const { policy, run } = setUp({ budget });
    for (const index of times(100_000, Number)) await run(`tenant-${index}`);
    await collectGarbage();
    expect(budgets.filter((reference) => reference.deref()).length).toBeLessThanOrEqual(10_010);
    expect([budgets.length, policy.stats().successes]).toEqual([100_001, 100_000]);
  });

  test('one in use keeps its state however many others pass', async () => {
    const { outcome } = setUp(EAGER);
    await outcome('busy', down);
    await outcome('idle', down);
    for (const index of times(12_000, Number)) await outcome(index % 1000 ? `tenant-${index}` : 'busy');
    expect([await outcome('busy'), await outcome('idle')]).toEqual(['CircuitOpenError', 'ok']);
  });
});

describe('over HTTP', () => {
  test.each(Object.entries(HTTP_CLIENTS))(
    '%s finds it in the request, unless the call names one',
    async (_, create) => {
      const { url } = await serve((req, res) => res.writeHead(req.headers['x-tenant'] === 'a' ? 503 : 200).end());
      const send = create({ ...EAGER, partition: ({ headers }) => headers.get('x-tenant') });
      const outcome = (tenant, retry) =>
        send(url, { headers: tenant ? { 'X-Tenant': tenant } : {}, retry }).then(
          ({ status }) => status,
          ({ name }) => name,
        );
      expect([await outcome('a'), await outcome('a'), await outcome('b'), await outcome()]).toEqual([
        503,
        'CircuitOpenError',
        200,
        200,
      ]);
      expect([await outcome('b', { partition: 'a' }), await outcome('a', { partition: () => 'c' })]).toEqual([
        'CircuitOpenError',
        503,
      ]);
      expect(send.policy(url).stats()).toMatchObject({ state: 'closed', calls: 6, refused: 2 });
    },
  );

  test.each(Object.entries(HTTP_CLIENTS))('%s rejects, and sends nothing, if the function fails', async (_, create) => {
    const { url, requests } = await serve(200);
    await expect(create({ partition: async () => 'a' })(url)).rejects.toThrow(/partition\(\) must be a string/);
    await expect(create({ partition: down })(url)).rejects.toThrow('HTTP 503');
    expect(requests).toEqual([]);
  });

  test('a bad value is told of the function', () => {
    expect(() => createFetch({ partition: {} })).toThrow(/partition must be .*string.*function/);
  });

  test('each origin keeps it apart, and the function is asked once a call', async () => {
    const { clock, options } = virtual({ ...EAGER, partition: vi.fn(() => 'a') });
    const fetch = createFetch({ ...options, fetch: async () => new Response(null, { status: 503 }) });
    const outcome = (port) =>
      fetch(`http://127.0.0.1:${port}`).then(
        ({ status }) => status,
        ({ name }) => name,
      );
    expect([await outcome(1001), await outcome(1001), await outcome(1002)]).toEqual([503, 'CircuitOpenError', 503]);
    fetch.reset();
    expect([await clock.run(outcome(1001)), options.partition.mock.calls.length]).toEqual([503, 4]);
  });
});
