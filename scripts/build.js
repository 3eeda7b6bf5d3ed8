import { execSync } from 'node:child_process';
import { cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { transformSync } from 'esbuild';
import { rollup } from 'rollup';
import { INTERNAL_NAMES } from './internal-names.js';

const { exports } = JSON.parse(readFileSync('package.json', 'utf8'));
const entries = Object.values(exports).flatMap(
  (entry) => entry.import?.slice('./dist/esm/'.length, -'.js'.length) ?? [],
);

rmSync('dist', { recursive: true, force: true });
execSync('tsc --emitDeclarationOnly', { stdio: 'inherit' });
cpSync('dist/esm', 'dist/cjs', { recursive: true });
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs", "sideEffects": false }\n');

// No public or platform property is a lone letter, or a letter and a `$`.
const shortName = (index) =>
  'abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ'[index % 52] + '$'.repeat(index / 52);
const mangleCache = Object.fromEntries(INTERNAL_NAMES.map((name, index) => [name, shortName(index)]));
const mangleProps = new RegExp(`^(${INTERNAL_NAMES.join('|')})$`);

const typescript = {
  name: 'typescript',
  resolveId: (id, importer) => importer && resolve(dirname(importer), id.replace(/\.js$/, '.ts')),
  transform: (code) => transformSync(code, { loader: 'ts', target: 'es2022', mangleProps, mangleCache }).code,
};

// A few chunks load faster than a file for each module. esbuild's bundler would turn `const` and `class` into `var`,
// which V8 optimises less well.
const bundle = await rollup({
  input: Object.fromEntries(entries.map((entry) => [entry, `src/${entry}.ts`])),
  external: (id, importer) => !!importer && /^[@a-z]/.test(id) && !id.endsWith('.ts'),
  plugins: [typescript],
});
await bundle.write({ dir: 'dist/esm', format: 'es', minifyInternalExports: false });
await bundle.write({ dir: 'dist/cjs', format: 'cjs', interop: 'auto', dynamicImportInCjs: true });
