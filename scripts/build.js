import { execSync } from 'node:child_process';
import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { build } from 'esbuild';
import { INTERNAL_NAMES } from './internal-names.js';

const { exports } = JSON.parse(readFileSync('package.json', 'utf8'));
const entryPoints = Object.values(exports).flatMap((entry) =>
  entry.import ? entry.import.replace('dist/esm', 'src').replace(/js$/, 'ts') : [],
);

rmSync('dist', { recursive: true, force: true });
execSync('tsc --emitDeclarationOnly', { stdio: 'inherit' });
cpSync('dist/esm', 'dist/cjs', { recursive: true });
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs", "sideEffects": false }\n');

// A few shared chunks load several times faster than one file for each module.
await build({
  entryPoints,
  outbase: 'src',
  outdir: 'dist/esm',
  bundle: true,
  splitting: true,
  packages: 'external',
  format: 'esm',
  target: 'es2022',
  mangleProps: new RegExp(`^(${INTERNAL_NAMES.join('|')})$`),
});

// Converted chunk by chunk, so that the CommonJS entries share one engine too.
await build({
  entryPoints: readdirSync('dist/esm', { recursive: true }).flatMap((file) =>
    file.endsWith('.js') ? `dist/esm/${file}` : [],
  ),
  outbase: 'dist/esm',
  outdir: 'dist/cjs',
  format: 'cjs',
  platform: 'node',
});
