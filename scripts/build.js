import { execSync } from 'node:child_process';
import { cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, relative, resolve, sep } from 'node:path';
import { transformSync } from 'esbuild';
import { rollup } from 'rollup';
import { buildPage } from './build-page.js';

const { exports, bin } = JSON.parse(readFileSync('package.json', 'utf8'));
const files = [...new Set(JSON.stringify(exports).match(/\.\/dist\/esm\/[^"]+/g)), bin.secondwind];
const entries = files.map((file) => /dist.esm.(.*)\.js/.exec(file)[1]);

rmSync('dist', { recursive: true, force: true });
execSync('tsc --emitDeclarationOnly', { stdio: 'inherit' });
rmSync('dist/esm/cli', { recursive: true });
cpSync('dist/esm', 'dist/cjs', { recursive: true });
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs", "sideEffects": false }\n');

const tsconfigRaw = readFileSync('tsconfig.json', 'utf8');
const typescript = {
  name: 'typescript',
  resolveId: (id, importer) => importer && resolve(dirname(importer), id.replace(/\.js$/, '.ts')),
  transform: (code) => transformSync(code, { loader: 'ts', target: 'es2022', tsconfigRaw }).code,
};

// A few chunks load faster than a file for each module. esbuild's bundler would turn `const` and `class` into `var`,
// which V8 optimises less well.
const bundle = await rollup({
  input: Object.fromEntries(entries.map((entry) => [entry, `src/${entry}.ts`])),
  external: (id, importer) => !!importer && /^[@a-z]/.test(id) && !id.endsWith('.ts'),
  plugins: [typescript],
  // An entry for browsers must not load what only its neighbours in `extend` use.
  treeshake: { moduleSideEffects: false },
});
const CORE = ['control', 'classify', 'dependency', 'engine', 'http'];
const manualChunks = (id) => (CORE.includes(relative('src', id).split(sep)[0]) ? 'core' : undefined);
await bundle.write({ dir: 'dist/esm', format: 'es', manualChunks, minifyInternalExports: false });
await bundle.write({ dir: 'dist/cjs', format: 'cjs', manualChunks, interop: 'auto', dynamicImportInCjs: true });
rmSync('dist/cjs/cli', { recursive: true });
buildPage();
