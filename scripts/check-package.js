// Installs the package as a new user would, from a tarball and from a git URL, and uses it.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';

const scratch = mkdtempSync(join(tmpdir(), 'secondwind-'));
const run = (cwd, command, ...args) =>
  execFileSync(command, args, { cwd, encoding: 'utf8', stdio: ['ignore', 'pipe', 'inherit'] });
const [, example] = /```js\n(.*?)```/s.exec(readFileSync('README.md', 'utf8'));

const TYPED_USE = `import { createFetch, createPolicy, retry } from 'secondwind';
import { virtualClock } from 'secondwind/testing';
export const dropIn: typeof fetch = createFetch({ fetch, clock: virtualClock() });
export const length: Promise<number> = retry(() => 'text', { isFailure: (text) => !text.length }).then((text) => text.length);
export const wrapped: (id: number) => Promise<string> = createPolicy().wrap(async (id: number) => String(id));
`;

function checkTypes(folder) {
  writeFileSync(join(folder, 'use.mts'), TYPED_USE);
  writeFileSync(join(folder, 'use.cts'), TYPED_USE);
  for (const environment of [
    { lib: ['es2022', 'dom'], types: [] },
    { lib: ['es2022'], types: ['node'], typeRoots: [resolve('node_modules/@types')] },
  ]) {
    const compilerOptions = { strict: true, noEmit: true, module: 'nodenext', ...environment };
    writeFileSync(join(folder, 'tsconfig.json'), JSON.stringify({ compilerOptions }));
    execFileSync('npx', ['tsc', '-p', folder], { stdio: 'inherit' });
  }
}

function installAndUse(name, source) {
  const folder = join(scratch, name);
  mkdirSync(folder);
  writeFileSync(join(folder, 'package.json'), '{ "private": true }');
  run(folder, 'npm', 'install', '--silent', source);
  writeFileSync(join(folder, 'example.mjs'), example);
  writeFileSync(join(folder, 'example.cjs'), example.replace(/import (.*) from (.*);/, 'const $1 = require($2);'));
  for (const file of ['example.mjs', 'example.cjs'])
    assert.equal(run(folder, 'node', file), 'succeeded on attempt 3\n');
  console.log(`From ${name}: the README's example runs through import and require`);
  return folder;
}

try {
  const tarball = join(scratch, run('.', 'npm', 'pack', '--silent', '--pack-destination', scratch).trim());
  execFileSync('npx', ['publint', '--strict', tarball], { stdio: 'inherit' });
  execFileSync('npx', ['attw', '--format', 'ascii', tarball], { stdio: 'inherit' });
  const folder = installAndUse('tarball', tarball);
  checkTypes(folder);
  assert.match(run(folder, 'npx', 'secondwind', 'simulate', 'fail-once', '--html', 'report.html'), /defaults +100%/);
  assert.match(readFileSync(join(folder, 'report.html'), 'utf8'), /Holds up/);
  installAndUse('git', `git+file://${resolve('.')}`);
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
