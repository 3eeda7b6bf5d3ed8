import { describe, expect, test } from 'vitest';
import { SCENARIOS } from '../support/scenarios.js';

describe.each([1, 2, 3])('the defaults meet their targets on seed %d', (seed) => {
  test.each(Object.entries(SCENARIOS))('%s', async (_, { run, min = {}, max = {} }) => {
    const measured = await run(seed);
    for (const [name, bound] of Object.entries(min)) expect(measured[name], name).toBeGreaterThanOrEqual(bound);
    for (const [name, bound] of Object.entries(max)) expect(measured[name], name).toBeLessThanOrEqual(bound);
  });
});
