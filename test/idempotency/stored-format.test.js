// records-v1.json holds records as format version 1 wrote them. They must open in every release, so never regenerate it.
import { readFileSync } from 'node:fs';
import { Hono } from 'hono';
import { idempotent } from 'secondwind/hono';
import { createIdempotency, memoryStore } from 'secondwind/idempotency';
import { expect, test } from 'vitest';

const store = memoryStore();
for (const { id, ...record } of JSON.parse(readFileSync(new URL('records-v1.json', import.meta.url)))) {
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
