import { expect, test } from 'vitest';
import { runScript } from '../support/helpers.js';

test('100,000 calls on one signal leave one listener at most, no warning and a flat heap', async () => {
  const { stdout, stderr } = await runScript(
    `import { getEventListeners } from 'node:events';
    import { createPolicy } from 'secondwind';
    const { signal } = new AbortController();
    const policy = createPolicy({ timeoutMs: 60000 });
    let listeners = 0;
    async function heapAfter(rounds) {
      for (let round = 0; round < rounds; round++) {
        const calls = Array.from({ length: 1000 }, () => policy.run(async (context) => ({ aborted: context.signal.aborted }), { signal }));
        listeners = Math.max(listeners, getEventListeners(signal, 'abort').length);
        await Promise.all(calls);
        await new Promise(setImmediate);
      }
      for (let round = 0; round < 20; round++) { gc(); await new Promise(setImmediate); }
      return process.memoryUsage().heapUsed;
    }
    // In equal stretches, since a WeakMap keeps the capacity that it needed between two collections.
    const heaps = [];
    for (let stretch = 0; stretch < 6; stretch++) heaps.push(await heapAfter(20));
    console.log(JSON.stringify({ growth: heaps.at(-1) - heaps[0], listeners }));`,
    ['--expose-gc'],
  );
  expect(stderr).toBe('');
  expect(JSON.parse(stdout).listeners).toBe(1);
  expect(JSON.parse(stdout).growth).toBeLessThan(3e6);
});
