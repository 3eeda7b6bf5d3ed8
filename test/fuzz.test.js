// Seeded fuzzing of everything that reads outside input. FUZZ_RUNS=200000 makes it long.
import fc from 'fast-check';
import { Hono } from 'hono';
import { classify, createFetch, retry } from 'secondwind';
import { idempotent, retryContext } from 'secondwind/hono';
import { createIdempotency, memoryStore } from 'secondwind/idempotency';
import { expect, test } from 'vitest';
import { times, withStatus } from './support/helpers.js';

const numRuns = Number(process.env.FUZZ_RUNS ?? 1000);
const fuzz = (name, arbitrary, check) =>
  test(name, { timeout: 60 * numRuns }, () =>
    fc.assert(fc.asyncProperty(arbitrary, check), { seed: 20_270_104, numRuns }),
  );

const PIECES = [
  '0',
  '1',
  '9'.repeat(400),
  '.',
  '-',
  ',',
  ';',
  ' ',
  'e',
  '=',
  '"',
  '\\',
  ':',
  'r=0',
  't=',
  'w=',
  'm',
  'S',
  'H',
  'Infinity',
  'NaN',
  '1e999',
  '0x10',
  'Sun, 06 Nov ',
  '275760',
  '-Nov-',
  ' 08:49:37 ',
  'GMT',
  'undefined',
  '\xe9',
];
const headerText = fc.oneof(
  fc.array(fc.constantFrom(...PIECES), { maxLength: 8 }).map((pieces) => pieces.join('')),
  fc.string(),
);
const headersOf = (...names) => fc.dictionary(fc.constantFrom(...names), headerText);
const anything = fc.anything({
  withBigInt: true,
  withDate: true,
  withMap: true,
  withSet: true,
  withNullPrototype: true,
  withTypedArray: true,
});

function expectSound({ kind, mayHaveApplied, retryAfterMs = 0 }) {
  expect(kind).toMatch(/^(transient|unknown|already-retried|permanent|aborted)$/);
  expect([typeof mayHaveApplied, Number.isFinite(retryAfterMs), retryAfterMs >= 0]).toEqual(['boolean', true, true]);
}

const WAITS = [
  'retry-after',
  'retry-after-ms',
  'x-amz-retry-after',
  'grpc-retry-pushback-ms',
  'date',
  'ratelimit',
  'ratelimit-reset',
  'x-ratelimit-reset',
  'x-ratelimit-remaining',
];

fuzz(
  'wait headers give a finite wait, or none',
  fc.tuple(fc.constantFrom(403, 429, 503), headersOf(...WAITS)),
  async ([status, headers]) => {
    const verdict = classify(withStatus(status, headers));
    expectSound(verdict);
    expect(classify(new Response(null, { status, headers })).kind).toBe(verdict.kind);
  },
);

const FIELDS = [
  'name',
  'message',
  'code',
  'errno',
  'sqlState',
  'status',
  'headers',
  'response',
  'details',
  'metadata',
  'errorLabels',
  '$metadata',
  '$retryable',
  'cause',
  'errors',
  'ok',
  'body',
];

/** Errors whose fields are junk, throw when read, or lead to one another. */
const tangle = fc
  .array(
    fc.array(
      fc.tuple(
        fc.constantFrom(...FIELDS),
        fc.constantFrom('value', 'link', 'links', 'throw'),
        fc.nat(3),
        fc.oneof(anything, fc.constantFrom(503, 14, 'ECONNREFUSED', Symbol.iterator, true)),
      ),
    ),
    { minLength: 4, maxLength: 4 },
  )
  .map((plans) => {
    const errors = plans.map(() => new Error('tangled'));
    for (const [index, plan] of plans.entries()) {
      for (const [field, how, link, value] of plan) {
        const get = { value: () => value, link: () => errors[link], links: () => errors, throw: () => JSON.parse('{') }[
          how
        ];
        Object.defineProperty(errors[index], field, { get, configurable: true });
      }
    }
    return () => errors[0];
  });

fuzz('any failure is classified, and comes back from a call as it is', tangle, async (failure) => {
  expectSound(classify(failure()));
  const throws = () => Promise.reject(failure());
  const calls = [
    retry(throws, { maxAttempts: 1 }),
    createFetch({ fetch: throws, maxAttempts: 1 })('http://127.0.0.1/'),
  ];
  for (const { reason } of await Promise.allSettled(calls)) expect(reason === failure()).toBe(true);
});

test('huge aggregates, chains and texts are read only in part', () => {
  let reads = 0;
  const counted = {
    get cause() {
      return ++reads && counted;
    },
    get errors() {
      return wide;
    },
  };
  const wide = times(1e6, () => counted);
  expectSound(classify(counted));
  expect(reads).toBeGreaterThan(0);
  expect(reads).toBeLessThanOrEqual(64);
  for (const piece of ['a', '0', ' ', ':00', 'Vali', 'client error (', 'r=0,']) {
    const text = `${piece.repeat(200_000)}certificate`;
    expectSound(classify({ name: text, message: text, code: text }));
    expectSound(classify(withStatus(429, Object.fromEntries(WAITS.map((name) => [name, text])))));
  }
});

const app = new Hono()
  .use(retryContext(), idempotent({ store: memoryStore(), scope: 'single-tenant' }))
  .all('/', (c) => c.text(`${c.get('retryContext').remainingMs} ${c.get('retryContext').attempt} ${Math.random()}`));

fuzz(
  'inbound deadlines and attempts are read or ignored',
  headersOf(
    'x-deadline-ms',
    'grpc-timeout',
    'x-envoy-expected-rq-timeout-ms',
    'x-retry-attempt',
    'x-envoy-attempt-count',
  ),
  async (headers) => {
    const response = await app.request('/', { headers });
    if (response.status === 504) return;
    const [remainingMs, attempt] = (await response.text()).split(' ').map(Number);
    expect([response.status, remainingMs >= 0, Number.isSafeInteger(attempt) && attempt > 0]).toEqual([
      200,
      true,
      true,
    ]);
  },
);

let paths = 0;

fuzz(
  'a key is refused or replayed, whatever the body',
  fc.tuple(
    headerText,
    fc.oneof(fc.json(), headerText),
    fc.constantFrom('application/json', 'application/x-www-form-urlencoded', 'multipart/form-data; boundary=0'),
  ),
  async ([key, body, type]) => {
    const own = new Hono()
      .use(idempotent({ store: memoryStore(), scope: 'single-tenant', required: true }))
      .post('/', (c) => c.text(`${++paths}`));
    const send = () =>
      own.request('/', { method: 'POST', body, headers: { 'idempotency-key': key, 'content-type': type } });
    const [first, second] = [await send(), await send()];
    expect([200, 400]).toContain(first.status);
    expect([second.status, await second.text()]).toEqual([first.status, await first.text()]);
  },
);

const storable = fc.anything({
  withBigInt: true,
  withDate: true,
  withMap: true,
  withSet: true,
  key: fc.constantFrom('a', 'b', '$type', 'value', '__proto__', 'constructor', 'toJSON', ''),
});
/** JSON has no minus zero. */
const withoutMinusZero = (value) => !fc.stringify(value).match(/-0\b(?!\.)/);

fuzz('a stored value comes back equal', storable.filter(withoutMinusZero), async (value) => {
  const { run } = createIdempotency({ store: memoryStore() });
  const call = { key: 'k', scope: 's', payload: value };
  await run(call, () => [value]);
  expect((await run(call, () => 'ran again'))[0]).toEqual(value);
});

const damage = fc.tuple(
  fc.nat(200),
  fc.nat(20),
  fc.oneof(headerText, fc.constantFrom('{"$type":"constructor"}', '\n', 'null')),
);

fuzz('a damaged record never runs the work again, and is refused by name', damage, async ([at, cut, text]) => {
  const store = memoryStore();
  const spoil = (result) => result.slice(0, at % result.length) + text + result.slice((at % result.length) + cut);
  const replace = (id, owner, record) => store.replace(id, owner, { ...record, result: spoil(record.result) });
  const options = { store: { ...store, replace }, onError() {} };
  let runs = 0;
  const { run } = createIdempotency(options);
  const call = () => run({ key: 'k', scope: 's' }, () => ({ runs: BigInt(++runs), at: new Map([[1, new Date(0)]]) }));
  await call();
  await call().catch((error) => expect(error.replayed || error.name).toBeOneOf([true, 'IdempotencyError']));
  const own = new Hono()
    .use(idempotent({ ...options, scope: 'single-tenant' }))
    .post('/', (c) => c.json({ runs: ++runs }));
  own.onError((error) => Promise.reject(error));
  for (const _ of ['first', 'replay']) await own.request('/', { method: 'POST', headers: { 'idempotency-key': 'k' } });
  expect(runs).toBe(2);
});
