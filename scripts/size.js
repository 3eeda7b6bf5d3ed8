import { gzipSync } from 'node:zlib';
import { build } from 'esbuild';

/** Clarity comes before bytes, so these only catch growth that nobody meant. */
const CEILINGS = { retry: 12_000, createFetch: 26_000 };

for (const [name, ceiling] of Object.entries(CEILINGS)) {
  const { outputFiles } = await build({
    stdin: { contents: `export { ${name} } from 'secondwind';`, resolveDir: '.' },
    bundle: true,
    minify: true,
    format: 'esm',
    write: false,
  });
  const bytes = gzipSync(outputFiles[0].contents, { level: 9 }).length;
  console.log(`${name}: ${bytes} bytes bundled, minified and gzipped (at most ${ceiling})`);
  if (bytes > ceiling) process.exitCode = 1;
}
