import { expect, onTestFinished, test } from 'vitest';
import { times } from '../support/helpers.js';
import { send } from '../support/raw-client.js';
import { hasPostgres, hasRedis, startPostgres, startProcess, startRedis } from '../support/services.js';

for (const [name, isInstalled, startStore] of [
  ['Redis', hasRedis, startRedis],
  ['PostgreSQL', hasPostgres, startPostgres],
]) {
  test.skipIf(!isInstalled)(
    `on ${name}, two processes run 100 keys × 50 concurrent duplicates exactly 100 times`,
    async () => {
      const store = await startStore();
      onTestFinished(store.stop);
      const servers = await Promise.all(
        times(2, () =>
          startProcess(process.execPath, ['test/idempotency/server-process.js', store.url], /(\S+) ready/),
        ),
      );
      onTestFinished(() => Promise.all(servers.map(({ stop }) => stop())));
      const urls = servers.map(({ match }) => match[1]);

      for (const group of times(20, Number)) {
        await Promise.all(
          times(5, async (index) => {
            const responses = await Promise.all(
              times(50, (copy) => send(urls[copy % 2], { key: `${group}-${index}` })),
            );
            const answers = new Set(
              responses.filter(({ status }) => status !== 409).map(({ status, text }) => `${status} ${text}`),
            );
            expect([...answers]).toEqual([expect.stringMatching(/^200 /)]);
          }),
        );
      }
      const runs = await Promise.all(urls.map(async (url) => (await fetch(`${url}/runs`)).json()));
      expect(runs[0] + runs[1]).toBe(100);
    },
  );
}
