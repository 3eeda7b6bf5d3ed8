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
  await hammer('/bad1?a', '/bad2');
  const outcomes = [];
  for (const path of ['/bad1?b', '/good', '/bad2', '/good']) outcomes.push(await outcome(A + path));
  expect(outcomes).toEqual(['CircuitOpenError', 200, 'CircuitOpenError', 200]);
  expect(fetch.policy(`${A}/any`).state).toBe('open');
});

test('a single failure on a healthy path does not get it refused', async () => {
  const { outcome, hammer } = setUp(brokenPaths);
  await hammer('/bad1');
  expect([await outcome(`${A}/bad2`), await outcome(`${A}/bad2`)]).toEqual([503, 503]);
});

test.each([3, 5])('%d failing paths take down that origin alone', async (count) => {
  const { outcome, hammer } = setUp(brokenPaths);
  await hammer(...times(count, (index) => `/bad${index}`));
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
