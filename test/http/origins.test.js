import { createFetch } from 'secondwind';
import { expect, test } from 'vitest';
import { coded, times, virtual } from '../support/helpers.js';

const A = 'http://127.0.0.1:1001';
const B = 'http://127.0.0.1:1002';

/** `answer` gives each request's status, or throws. */
function setUp(answer) {
  const { clock, options } = virtual({ maxAttempts: 1 });
  const fetch = createFetch({ ...options, fetch: async (url) => new Response(null, { status: answer(new URL(url)) }) });
  const outcome = (url) =>
    fetch(url).then(
      ({ status }) => status,
      ({ name }) => name,
    );
  async function hammer(...paths) {
    for (const index of times(10, Number)) {
      await clock.advance(400);
      await outcome(A + paths[index % paths.length]);
    }
  }
  return { clock, fetch, outcome, hammer };
}

const brokenPaths = ({ pathname }) => (pathname.startsWith('/bad') ? 503 : 200);

test('one broken endpoint does not take its origin down', async () => {
  const { fetch, outcome, hammer } = setUp(brokenPaths);
  await hammer('/bad-a?a', '/bad-b');
  const outcomes = [];
  for (const path of ['/bad-a?b', '/good', '/bad-b', '/good']) outcomes.push(await outcome(A + path));
  expect(outcomes).toEqual(['CircuitOpenError', 200, 'CircuitOpenError', 200]);
  expect(fetch.policy(`${A}/any`).state).toBe('open');
});

test('a single failure on a healthy path does not get it refused', async () => {
  const { outcome, hammer } = setUp((url) => (url.search ? 503 : brokenPaths(url)));
  await outcome(`${A}/good`);
  await hammer('/bad');
  expect([await outcome(`${A}/good?fail`), await outcome(`${A}/good`)]).toEqual([503, 200]);
});

test('paths that differ by an id are one route, and do not refuse another', async () => {
  const { outcome, hammer } = setUp(({ pathname }) => (pathname.startsWith('/thumbnails') ? 503 : 200));
  await hammer(...times(10, (id) => `/thumbnails/${id}`));
  expect([await outcome(`${A}/thumbnails/99`), await outcome(`${A}/checkout`)]).toEqual(['CircuitOpenError', 200]);
});

test('a route that has been working is spared however many others fail', async () => {
  const { outcome, hammer } = setUp(brokenPaths);
  await outcome(`${A}/checkout`);
  await hammer(...times(5, (index) => `/bad-${'abcde'[index]}`));
  expect([await outcome(`${A}/unknown`), await outcome(`${A}/checkout`)]).toEqual(['CircuitOpenError', 200]);
});

test('isolate refuses a route that has been working', async () => {
  const { fetch, outcome } = setUp(brokenPaths);
  await outcome(`${A}/checkout`);
  fetch.policy(A).isolate();
  expect(await outcome(`${A}/checkout`)).toBe('CircuitOpenError');
});

test.each([3, 5])('%d failing paths take down that origin alone', async (count) => {
  const { outcome, hammer } = setUp(brokenPaths);
  await hammer(...times(count, (index) => `/bad-${'abcde'[index]}`));
  expect([await outcome(`${A}/good`), await outcome(`${B}/good`)]).toEqual(['CircuitOpenError', 200]);
});

test('so does a refused connection', async () => {
  const { outcome, hammer } = setUp(() => {
    throw coded('ECONNREFUSED');
  });
  await hammer('/one');
  expect(await outcome(`${A}/other`)).toBe('CircuitOpenError');
});

test('an isolated origin stays so however many others pass, until reset', async () => {
  const { fetch, outcome } = setUp(() => 200);
  fetch.policy(A).isolate();
  for (const index of times(20_000, Number)) fetch.policy(`http://host${index}.invalid`).state;
  expect(await outcome(A)).toBe('CircuitOpenError');
  fetch.reset();
  expect(await outcome(A)).toBe(200);
});

test('while one route is down, another needs the minFailures that you set', async () => {
  const { clock, options } = virtual({ maxAttempts: 1, breaker: { minFailures: 10, openMs: 60_000 } });
  const fetch = createFetch({ ...options, fetch: async () => new Response(null, { status: 500 }) });
  const outcomes = [];
  for (const path of [...times(10, () => '/bad'), ...times(11, () => '/other')]) {
    await clock.advance(400);
    outcomes.push(
      await fetch(A + path).then(
        ({ status }) => status,
        ({ name }) => name,
      ),
    );
  }
  expect(outcomes).toEqual([...times(20, () => 500), 'CircuitOpenError']);
});
