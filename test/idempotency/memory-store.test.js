import { createIdempotency, memoryStore } from 'secondwind/idempotency';
import { storeContract, virtualClock } from 'secondwind/testing';
import { describe, expect, test } from 'vitest';
import { rejection } from '../support/helpers.js';

const call = (key) => ({ key, scope: 'test' });

describe('memoryStore', () => {
  const clock = virtualClock();
  describe('contract', () => {
    for (const { name, run } of storeContract(() => memoryStore({ clock }), { sleep: clock.advance })) test(name, run);
  });

  test.each([[{ maxKeys: 2 }], [{ maxBytes: 100 }]])(
    'at %o it refuses new keys, keeps live ones, and recovers',
    async (limit) => {
      const { run } = createIdempotency({ store: memoryStore({ clock, ...limit }), ttlMs: 5000, onError() {} });
      for (const key of 'ab') await run(call(key), () => key.repeat(60));
      expect(await rejection(run(call('c'), () => 1))).toMatchObject({
        code: 'store-unavailable',
        cause: { message: /full/ },
      });
      expect(await run(call('a'), () => 'again')).toBe('a'.repeat(60));
      await clock.advance(5000);
      expect(await run(call('c'), () => 1)).toBe(1);
    },
  );

  test('the contract catches a store without fencing', async () => {
    const store = memoryStore();
    const results = await Promise.allSettled(
      storeContract(() => ({ claim: store.claim, replace: () => true })).map(({ run }) => run()),
    );
    expect(results.filter(({ status }) => status === 'rejected').length).toBeGreaterThan(4);
  });
});
