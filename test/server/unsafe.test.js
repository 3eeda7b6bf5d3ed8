import { createFetch, retry } from 'secondwind';
import { describe, expect, test, vi } from 'vitest';
import { never } from '../support/helpers.js';
import { LAYERS } from '../support/layers.js';
import { listen } from '../support/server.js';

describe.each(Object.entries(LAYERS))('%s, leaving retries to its caller, forbids one', (_, makeServer) => {
  test.each([
    ['is cut by its deadline', never, { idempotent: false, deadlineMs: 5 }],
    ['rejects with a string', () => Promise.reject('lost'), { idempotent: false }],
    ['has a key that was made for it alone', ({ idempotencyKey }) => Promise.reject(new Error(idempotencyKey)), {}],
  ])('after a charge that %s', async (_, operation, options) => {
    const charge = vi.fn(operation);
    const { url } = await listen(await makeServer(() => retry(charge, options), { retries: 'caller' }));
    const { status } = await createFetch({ baseDelayMs: 1 })(url, { method: 'PUT' });
    expect([status, charge.mock.calls.length]).toEqual([500, 1]);
  });
});
