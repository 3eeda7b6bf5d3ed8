import { execFile } from 'node:child_process';
import { copyFileSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { beforeAll, expect, test } from 'vitest';

const run = promisify(execFile);
// Inside the project, so that 'secondwind' resolves to the built package through its exports.
const FOLDER = '.scratch/snippets';
const fixtures = [...readFileSync('test/docs/fixtures.ts', 'utf8').matchAll(/^export const (\w+)/gm)].map(
  ([, name]) => name,
);
const pages = ['README.md', ...readdirSync('docs').flatMap((file) => (file.endsWith('.md') ? `docs/${file}` : []))];
const snippets = pages.flatMap((page) =>
  [...readFileSync(page, 'utf8').matchAll(/^```(?:ts|js)\n(.*?)^```/gms)].map(([, code], index) => ({
    name: `${page.replace(/\W/g, '-')}-${index + 1}`,
    code,
  })),
);

let compilerOutput;

beforeAll(async () => {
  rmSync(FOLDER, { recursive: true, force: true });
  mkdirSync(FOLDER, { recursive: true });
  copyFileSync('test/docs/fixtures.ts', `${FOLDER}/fixtures.ts`);
  for (const { name, code } of snippets) {
    const wanted = fixtures.filter(
      (fixture) => !new RegExp(`^(const|function|import \\{[^}]*) ${fixture}\\b`, 'm').test(code),
    );
    const source = `import './fixtures.js';\nimport { ${wanted} } from './fixtures.js';\n${code}\nprocess.exit(0);\n`;
    writeFileSync(`${FOLDER}/${name}.ts`, source);
  }
  const compilerOptions = { strict: true, target: 'es2022', module: 'nodenext', types: ['node'], skipLibCheck: true };
  writeFileSync(`${FOLDER}/tsconfig.json`, JSON.stringify({ compilerOptions }));
  compilerOutput = (await run('npx', ['tsc', '-p', FOLDER]).catch((error) => error)).stdout;
});

test('the snippets compile', () => {
  expect(snippets.length).toBeGreaterThan(10);
  expect(compilerOutput).toBe('');
});

test.each(snippets)('$name runs', async ({ name }) => {
  expect((await run(process.execPath, [`${FOLDER}/${name}.js`], { timeout: 30_000 })).stderr).toBe('');
});

test.each([...pages, 'ARCHITECTURE.md', 'CONTRIBUTING.md'])('the links in %s lead somewhere', (page) => {
  const slug = (heading) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-');
  const broken = [...readFileSync(page, 'utf8').matchAll(/\]\((?!http)([^)#]*)(?:#([^)]+))?\)/g)].filter(
    ([, path, anchor]) => {
      const target = readFileSync(new URL(path, new URL(`../../${page}`, import.meta.url)), 'utf8');
      return anchor && ![...target.matchAll(/^#+ (.*)/gm)].some(([, heading]) => slug(heading) === anchor);
    },
  );
  expect(broken.map(([link]) => link)).toEqual([]);
});
