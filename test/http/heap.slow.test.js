import { expect, test } from 'vitest';
import { runScript } from '../support/helpers.js';

test('the state of many origins is bounded', async () => {
  const { stdout } = await runScript(
    `import { createFetch } from 'secondwind';
    const fetch = createFetch({ fetch: async () => ({ ok: true, status: 200 }) });
    let host = 0;
    async function heapAfter(count) {
      while (count--) await fetch('http://host' + host++ + '.invalid/');
      gc();
      return process.memoryUsage().heapUsed;
    }
    const before = await heapAfter(20000);
    console.log((await heapAfter(100000)) - before);`,
    ['--expose-gc'],
  );
  expect(stdout).toMatch(/^-?\d+\n$/);
  expect(Number(stdout)).toBeLessThan(2e6);
});
