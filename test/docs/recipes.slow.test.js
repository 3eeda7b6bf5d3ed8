import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { transformSync } from 'esbuild';
import OpenAI from 'openai';
import pg from 'pg';
import { explain } from 'secondwind';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { rejection, times } from '../support/helpers.js';
import { serve } from '../support/server.js';
import { hasPostgres, startPostgres } from '../support/services.js';

mkdirSync('.scratch/recipes', { recursive: true });
const blocks = [...readFileSync('docs/recipes.md', 'utf8').matchAll(/^```ts\n(.*?)^```/gms)];
const modules = blocks.map(([, code], index) => {
  const file = resolve(`.scratch/recipes/${index}.js`);
  writeFileSync(file, transformSync(code, { loader: 'ts' }).code);
  return import(file);
});
const { serializable, ask, authorizedFetch, untilDone, download } = Object.assign({}, ...(await Promise.all(modules)));

afterEach(() => vi.useRealTimers());

test.skipIf(!hasPostgres)(
  'a serializable transaction loses no update, and is not repeated after a lost connection',
  async () => {
    const { url, stop } = await startPostgres();
    const pool = new pg.Pool({ connectionString: url, max: 4 }).on('error', () => {});
    onTestFinished(() => pool.end().then(stop));
    await pool.query('create table counter as select 0 as n');
    const add = vi.fn(async (client) => {
      const [{ n }] = (await client.query('select n from counter')).rows;
      await client.query('update counter set n = $1', [n + 1]);
    });
    await Promise.all(times(12, () => serializable(pool, add)));
    expect([(await pool.query('select n from counter')).rows, add.mock.calls.length > 12]).toEqual([[{ n: 12 }], true]);
    const lost = await rejection(
      serializable(pool, (client) => client.query('select pg_terminate_backend(pg_backend_pid())')),
    );
    expect(explain(lost)).toMatchObject({ reason: 'unsafe', attempts: 1 });
  },
);

test("an SDK's own retries stay off", async () => {
  const { url, requests } = await serve(503, [200, { 'content-type': 'application/json' }, '{"id":"r1"}']);
  expect((await ask(new OpenAI({ baseURL: url, apiKey: 'dummy' }), 'hello')).id).toBe('r1');
  expect(requests.map(({ headers }) => headers['x-stainless-retry-count'])).toEqual(['0', '0']);
});

test('requests that meet a 401 together share one refresh', async () => {
  const { url } = await serve((req, res) => res.writeHead(req.headers.authorization === 'Bearer 2' ? 200 : 401).end());
  let issued = 0;
  const fetch = authorizedFetch(async () => ++issued);
  const responses = await Promise.all(times(5, () => fetch(url, { method: 'POST' })));
  expect([responses.every(({ ok }) => ok), issued]).toEqual([true, 2]);
});

test('polling ends when the job does, or at the deadline', async () => {
  vi.useFakeTimers();
  const doneAt = performance.now() + 60_000;
  const getJob = async () => ({ status: performance.now() < doneAt ? 'pending' : 'done' });
  const results = Promise.all([untilDone(getJob), rejection(untilDone(getJob, 10_000))]);
  await vi.runAllTimersAsync();
  expect(await results).toMatchObject([{ status: 'done' }, { message: 'the job did not finish in time' }]);
});

test('a download that is cut is fetched again, and a missing one is not', async () => {
  const { url, requests } = await serve((_, res) => res.write('bo', () => res.destroy()), 200, 404);
  expect(`${Buffer.from(await download(url))}`).toBe('body 200');
  expect([explain(await rejection(download(url))).reason, requests.length]).toEqual(['permanent', 3]);
});
