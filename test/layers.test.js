import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';

/** From the bottom, as ARCHITECTURE.md lists them. */
const LAYERS = [...readFileSync('ARCHITECTURE.md', 'utf8').matchAll(/^\| `src\/(\w+)`/gm)].map(([, name]) => name);
const CORE = LAYERS.slice(0, LAYERS.indexOf('http') + 1);

const imports = readdirSync('src', { recursive: true })
  .filter((file) => file.endsWith('.ts') && file !== 'index.ts')
  .flatMap((file) =>
    [...readFileSync(join('src', file), 'utf8').matchAll(/(?:from|import) '([^']+)';/g)].map(([, path]) => ({
      file,
      from: file.split('/')[0],
      to: path.startsWith('.') ? join(dirname(file), path).split('/')[0] : path,
    })),
  );

test('every folder is a layer', () => {
  expect([...LAYERS, 'index.ts'].sort()).toEqual(readdirSync('src').sort());
});

test('a folder imports only from those beneath it', () => {
  expect(imports.length).toBeGreaterThan(300);
  expect(imports.filter(({ from, to }) => LAYERS.indexOf(to) > LAYERS.indexOf(from))).toEqual([]);
});

test('the core imports no package, and nothing of Node', () => {
  expect(imports.filter(({ from, to }) => CORE.includes(from) && !CORE.includes(to))).toEqual([]);
});
