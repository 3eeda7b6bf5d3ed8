// The records-v1 files hold records as release 0.1.0 wrote them. They must open in every release, so never regenerate them.
import { readFileSync } from 'node:fs';
import { Hono } from 'hono';
import { idempotent } from 'secondwind/hono';
import { createIdempotency, memoryStore } from 'secondwind/idempotency';
import { expect, test } from 'vitest';
import { LARGE_REQUESTS } from '../support/large-bodies.js';

const store = memoryStore();
const recordsIn = (file) => JSON.parse(readFileSync(new URL(file, import.meta.url)));
for (const { id, ...record } of ['records-v1.json', 'records-v1-more.json'].flatMap(recordsIn)) {
  store.claim(id, { ...record, owner: 'earlier', leaseMs: 0, ttlMs: 1e9 });
}

test('a value and an error of version 1 are replayed', async () => {
  const { run } = createIdempotency({ store });
  const call = { key: 'value', scope: ['tenant', 7], payload: { b: [1n, new Date(5)], a: 'é' } };
  expect(await run(call, () => 'ran')).toEqual({ at: new Date(5), bytes: Buffer.from('ab') });
  await expect(run({ key: 'error', scope: 's' }, () => 'ran')).rejects.toMatchObject({
    message: 'declined',
    code: 'D',
  });
});

test.each([
  ['application/json', '{"b":1,"a":2}'],
  ['application/x-www-form-urlencoded', 'b=1&a=2'],
  ['multipart/form-data; boundary=x', '--x\r\npart\r\n--x--'],
  ['image/png', 'bytes'],
])('a response of version 1 to %s is replayed', async (type, body) => {
  const app = new Hono().use(idempotent({ store, scope: () => 'alice' }));
  const response = await app.request('/pay?b=1&a=2', {
    method: 'POST',
    body,
    headers: { 'content-type': type, 'idempotency-key': type },
  });
  expect([response.status, response.headers.get('location'), await response.text()]).toEqual([201, '/pay/1', 'made']);
});

test.each(Object.entries(LARGE_REQUESTS))(
  'the fingerprint of version 1 still matches for %s',
  async (key, { type, body }) => {
    const app = new Hono().use(idempotent({ store, scope: () => 'alice' }));
    const post = (own) =>
      app.request('/pay', { method: 'POST', body: own, headers: { 'content-type': type, 'idempotency-key': key } });
    expect([await (await post(body)).text(), (await post(body.replace(/[ab1]/, '7'))).status]).toEqual(['made', 422]);
  },
);

test('failures that version 1 stored stay final', async () => {
  const options = { store, onCrash: 'rerun' };
  const app = new Hono().use(idempotent({ ...options, scope: () => 'alice' }));
  const response = await app.request('/fail', { method: 'POST', headers: { 'idempotency-key': 'failed' } });
  expect([response.status, response.headers.get('x-should-retry')]).toEqual([503, 'false']);
  await expect(createIdempotency(options).run({ key: 'reset', scope: 's' }, () => 'ran')).rejects.toThrow('reset');
});
