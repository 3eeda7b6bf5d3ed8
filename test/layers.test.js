import { readdirSync, readFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { expect, test } from 'vitest';
import { cyclesIn, importsOf } from './support/imports.js';

/** From the bottom, as ARCHITECTURE.md lists them. */
const LAYERS = [...readFileSync('ARCHITECTURE.md', 'utf8').matchAll(/^\| `src\/(\w+)`/gm)].map(([, name]) => name);
const CORE = LAYERS.slice(0, LAYERS.indexOf('http') + 1);
const ADAPTERS = ['axios/', 'undici/', 'grpc/', 'express/', 'fastify/', 'hono/', 'otel/', 'bullmq.ts'];

const files = readdirSync('src', { recursive: true }).filter((file) => file.endsWith('.ts'));
const graph = new Map(files.map((file) => [`src/${file}`, importsOf(`src/${file}`)]));
const layerOf = (path) => (path.startsWith('src/') ? path.split('/')[1] : path);
const isOurs = (path) => /^(src|secondwind)(\/|$)/.test(path);

const imports = [...graph]
  .filter(([file]) => file !== 'src/index.ts')
  .flatMap(([file, paths]) => paths.map((path) => ({ file, path, from: layerOf(file), to: layerOf(path) })));

/** A built file, and all that loading it loads. */
function loadedBy(entry) {
  const loaded = new Set([entry]);
  for (const file of loaded) if (file.startsWith('dist/')) for (const path of importsOf(file)) loaded.add(path);
  return [...loaded];
}

test('every folder is a layer', () => {
  expect([...LAYERS, 'index.ts'].sort()).toEqual(readdirSync('src').sort());
});

test('a folder imports only from those beneath it', () => {
  expect(imports.length).toBeGreaterThan(300);
  expect(imports.filter(({ from, to }) => LAYERS.indexOf(to) > LAYERS.indexOf(from))).toEqual([]);
});

test('the core imports no package, and nothing of Node', () => {
  expect(CORE).toContain('engine');
  expect(imports.filter(({ from, to }) => CORE.includes(from) && !CORE.includes(to))).toEqual([]);
});

test('no import leads back to its file, even of a type', () => {
  expect(imports.filter(({ path }) => isOurs(path) && !graph.has(path))).toEqual([]);
  expect(cyclesIn(graph)).toEqual([]);
});

test('a cycle would be found', () => {
  expect(cyclesIn(new Map(Object.entries({ a: ['b'], b: ['c', 'node:fs'], c: ['b'] })))).toEqual(['b → c → b']);
});

test.each(ADAPTERS)('adapters/%s uses nothing of ours but extend', (adapter) => {
  const own = `src/adapters/${adapter}`;
  const used = imports.filter(({ file, path }) => file.startsWith(own) && isOurs(path) && !path.startsWith(own));
  expect([...new Set(used.map(({ to }) => to))]).toEqual(['extend']);
});

test.each(['adapters/axios/index', 'extend/client'])('the built %s loads nothing of Node', (entry) => {
  const loaded = loadedBy(`dist/esm/${entry}.js`);
  expect(loaded).toContainEqual(expect.stringContaining('dist/esm/core'));
  expect(loaded.filter(isBuiltin)).toEqual([]);
});

test("the built extend/index does, for a server's adapter", () => {
  expect(loadedBy('dist/esm/extend/index.js')).toContain('node:crypto');
});
