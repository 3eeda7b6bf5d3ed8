import { execSync } from 'node:child_process';
import { cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { transformSync } from 'esbuild';
import { rollup } from 'rollup';
import { buildPage } from './build-page.js';
import { ENGINE_FILES, INTERNAL_NAMES } from './internal-names.js';

const { exports, bin } = JSON.parse(readFileSync('package.json', 'utf8'));
const files = [...Object.values(exports).flatMap((entry) => entry.import ?? []), bin.secondwind];
const entries = files.map((file) => /dist.esm.(.*)\.js/.exec(file)[1]);

rmSync('dist', { recursive: true, force: true });
execSync('tsc --emitDeclarationOnly', { stdio: 'inherit' });
rmSync('dist/esm/cli', { recursive: true });
cpSync('dist/esm', 'dist/cjs', { recursive: true });
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs", "sideEffects": false }\n');

// The names that every call uses most get the letters that compress best. No public or platform property is a letter, or one with `$`.
const LETTERS = 'etsinroaculhdfpmygbvwxkjqzEATRNSCOMDIPLUFWHBKVYGQXZJ';
const text = ['attempt', 'call', 'context', 'decide', 'judge', 'loop', 'race', 'signals']
  .map((file) => readFileSync(`src/engine/${file}.ts`, 'utf8'))
  .join('');
const uses = (name) => text.split(new RegExp(`\\.${name}\\b`)).length;
const mangleCache = Object.fromEntries(
  INTERNAL_NAMES.toSorted((a, b) => uses(b) - uses(a)).map((name, rank) => [
    name,
    LETTERS[rank % 52] + '$'.repeat(rank / 52),
  ]),
);
const mangleProps = new RegExp(`^(${INTERNAL_NAMES.join('|')})$`);

/** Minifiers keep a module's named numbers as variables. */
function inlineNumbers(code) {
  let inlined = code;
  for (const [declaration, name, value] of code.matchAll(/^const ([A-Z_]+) = ([\d._e]+);$/gm)) {
    inlined = inlined.replace(declaration, '').replace(new RegExp(`\\b${name}\\b`, 'g'), value);
  }
  return inlined;
}

const typescript = {
  name: 'typescript',
  resolveId: (id, importer) => importer && resolve(dirname(importer), id.replace(/\.js$/, '.ts')),
  transform(code, id) {
    const mangling = ENGINE_FILES.test(id) && { mangleProps, mangleCache };
    return transformSync(inlineNumbers(code), { loader: 'ts', target: 'es2022', ...mangling }).code;
  },
};

// A few chunks load faster than a file for each module. esbuild's bundler would turn `const` and `class` into `var`,
// which V8 optimises less well.
const bundle = await rollup({
  input: Object.fromEntries(entries.map((entry) => [entry, `src/${entry}.ts`])),
  external: (id, importer) => !!importer && /^[@a-z]/.test(id) && !id.endsWith('.ts'),
  plugins: [typescript],
});
const manualChunks = (id) => (/src.(control|classify|engine|http)./.test(id) ? 'core' : undefined);
await bundle.write({ dir: 'dist/esm', format: 'es', manualChunks, minifyInternalExports: false });
await bundle.write({ dir: 'dist/cjs', format: 'cjs', manualChunks, interop: 'auto', dynamicImportInCjs: true });
rmSync('dist/cjs/cli', { recursive: true });
buildPage();
