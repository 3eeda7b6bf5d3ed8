import { Redis } from 'ioredis';
import { createPolicy } from 'secondwind';
import { redisFleet } from 'secondwind/redis';
import { describe, expect, onTestFinished, test } from 'vitest';
import { down, rejection, runScript, times } from '../support/helpers.js';
import { hasRedis, startRedis } from '../support/services.js';

describe.skipIf(!hasRedis)("a fleet's memory", () => {
  test('is flat in the process as origins come and go', async () => {
    const { url, stop } = await startRedis();
    onTestFinished(stop);
    // A client keeps up to 10000 origins, so the heap is compared at multiples of that.
    const { stdout } = await runScript(
      `import { setTimeout as sleep } from 'node:timers/promises';
      import { Redis } from 'ioredis';
      import { createFetch } from 'secondwind';
      import { redisFleet } from 'secondwind/redis';
      const client = new Redis('${url}');
      const api = createFetch({ fleet: redisFleet(client), fetch: async () => new Response() });
      let origins = 0;
      async function heapAfter(count) {
        while (origins < count) {
          await api('http://host-' + origins++ + '.example/');
          if (origins % 100 === 0) await client.ping();
        }
        for (let round = 0; round < 4; round++) {
          gc();
          await sleep(500);
        }
        return process.memoryUsage().heapUsed;
      }
      console.log(JSON.stringify([await heapAfter(10_000), await heapAfter(40_000)]));
      client.disconnect();`,
      ['--expose-gc'],
    );
    const [before, after] = JSON.parse(stdout);
    expect((after - before) / 30_000).toBeLessThan(100);
  });

  test('is flat in Redis as members come and go', async () => {
    const { url, stop } = await startRedis();
    const client = new Redis(url);
    onTestFinished(() => {
      client.disconnect();
      return stop();
    });
    await client.ping();
    for (const _ of times(100, Number)) {
      const fleet = redisFleet(client);
      const options = { name: 'brief', fleet, budget: { burst: 1000 }, maxAttempts: 2, baseDelayMs: 1 };
      await rejection(createPolicy(options).run(down));
      await fleet.flush();
    }
    expect(await client.strlen('secondwind:fleet:v1:brief')).toBeLessThan(4000);
  });
});
