import { execFile, execFileSync } from 'node:child_process';
import { copyFileSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { buildSync } from 'esbuild';
import { Miniflare } from 'miniflare';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { closedUrl, serve } from '../support/server.js';
import { launchChromium } from './chromium.js';

const cwd = mkdtempSync(join(tmpdir(), 'runtimes-'));
const env = { ...process.env, NO_COLOR: '1', DENO_NO_UPDATE_CHECK: '1', DO_NOT_TRACK: '1', NO_PROXY: '127.0.0.1' };
const run = async (program, ...args) =>
  (await promisify(execFile)(program, args, { cwd, env, timeout: 50_000 })).stdout;
const installed = (name) => resolve('test/runtimes/node_modules/.bin', name);
const write = (name, text) => writeFileSync(join(cwd, name), text);

beforeAll(async () => {
  const tarball = execFileSync('npm', ['pack', '--silent', '--ignore-scripts', '--pack-destination', cwd]);
  write('package.json', '{ "private": true }');
  await run('npm', 'install', '--silent', `./${tarball}`.trim());
  copyFileSync('test/runtimes/suite.js', join(cwd, 'suite.mjs'));
});
afterAll(() => rmSync(cwd, { recursive: true }));

/** Plays the answers that a URL lists, in turn, and remembers the bodies. */
async function scriptedServer() {
  const seen = {};
  const { url } = await serve((req, res, { body }) => {
    const { pathname, searchParams } = new URL(req.url, url);
    const [, verb, id] = pathname.split('/');
    if (verb === 'seen') return res.end(JSON.stringify(seen[id]));
    if (verb !== 'play') return res.writeHead(200, { 'content-type': 'text/html' }).end('<!doctype html>');
    const answers = JSON.parse(searchParams.get('answers'));
    seen[id] = [...(seen[id] ?? []), `${body}`];
    const answer = answers[Math.min(seen[id].length, answers.length) - 1];
    if (answer === 'drop') req.socket.destroy();
    else if (answer === 'trickle') res.writeHead(200, { 'content-type': 'application/octet-stream' }).write('a');
    else if (`${answer}`.startsWith('to:')) res.writeHead(303, { location: answer.slice(3) }).end();
    else if (answer !== 'hang') res.writeHead(answer).end('body');
  });
  return { server: url, closed: await closedUrl() };
}

const bundle = (contents, options) =>
  buildSync({ stdin: { contents, resolveDir: cwd }, bundle: true, minify: true, write: false, ...options })
    .outputFiles[0].text;

const inProcess =
  (program, ...flags) =>
  async (urls) => {
    write(
      'main.mjs',
      `import { runSuite } from './suite.mjs'; console.log(JSON.stringify(await runSuite(${JSON.stringify(urls)})));`,
    );
    return JSON.parse(await run(program, ...flags, 'main.mjs'));
  };

const RUNTIMES = {
  'this Node': inProcess(process.execPath),
  Bun: inProcess(installed('bun')),
  Deno: inProcess(installed('deno'), 'run', '--allow-net=127.0.0.1', '--allow-read'),
  async workerd(urls) {
    const main = `import { runSuite } from './suite.mjs';
      export default { fetch: async () => Response.json(await runSuite(${JSON.stringify(urls)})) };`;
    const worker = new Miniflare({
      modules: true,
      script: bundle(main, { format: 'esm' }),
      compatibilityDate: '2026-01-01',
      cf: false,
    });
    onTestFinished(() => worker.dispose());
    const request = async () => (await worker.dispatchFetch('http://localhost/')).json();
    // The policies at module level must outlast a request, and serve several at once.
    const [first, rest] = [await request(), await Promise.all([request(), request()])];
    expect.soft(rest).toEqual([first, first]);
    return first;
  },
  async Chromium(urls) {
    const browser = await launchChromium();
    onTestFinished(() => browser.close());
    const page = await browser.newPage();
    await page.goto(urls.server);
    // As on a page served over plain HTTP.
    await page.evaluate('delete Crypto.prototype.randomUUID');
    await page.addScriptTag({ content: bundle("export * from './suite.mjs'", { globalName: 'suite' }) });
    return page.evaluate((own) => globalThis.suite.runSuite(own), urls);
  },
};

test.each(Object.entries(RUNTIMES))('the packed package works on %s', async (_, runSuite) => {
  const results = Object.entries(await runSuite(await scriptedServer()));
  expect(results.filter(([, result]) => result !== 'ok')).toEqual([]);
  expect(results.length).toBeGreaterThan(10);
});

test('it loads in Jest, whose fake timers drive its waits', async () => {
  write(
    'use.test.js',
    `const { createFetch, retry } = require('secondwind');
    test('retries', async () => {
      jest.useFakeTimers();
      const call = retry(({ attempt }) => attempt > 1 || Promise.reject(new Error('blip')), { backoff: () => 60000 });
      await jest.advanceTimersByTimeAsync(60000);
      expect(await call).toBe(true);
      expect((await createFetch({ fetch: async () => new Response() })('http://127.0.0.1/')).ok).toBe(true);
    });`,
  );
  expect(JSON.parse(await run(installed('jest'), '--json', '--no-watchman')).numPassedTests).toBe(1);
});

test('every entry loads through import and require, and only axios and otel need their peers for that', async () => {
  const entries = Object.keys(JSON.parse(readFileSync('package.json')).exports).filter(
    (entry) => !entry.endsWith('.json'),
  );
  write(
    'load.cjs',
    `Promise.all(${JSON.stringify(entries)}.map(async (entry) => {
      const name = 'secondwind' + entry.slice(1);
      try { return Object.keys(await import(name)).join() === Object.keys(require(name)).sort().join() ? [] : name; } catch { return name; }
    })).then((names) => console.log(names.flat().join()));`,
  );
  expect(await run(process.execPath, 'load.cjs')).toBe('secondwind/axios,secondwind/otel\n');
});
