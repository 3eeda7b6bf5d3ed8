import { gzipSync } from 'node:zlib';
import { build } from 'esbuild';

const LIMITS = { retry: 6000, createFetch: 11_000 };

for (const [name, limit] of Object.entries(LIMITS)) {
  const { outputFiles } = await build({
    stdin: { contents: `export { ${name} } from 'secondwind';`, resolveDir: '.' },
    bundle: true,
    minify: true,
    format: 'esm',
    write: false,
  });
  const bytes = gzipSync(outputFiles[0].contents, { level: 9 }).length;
  console.log(`${name}: ${bytes} bytes bundled, minified and gzipped (limit ${limit})`);
  if (bytes > limit) process.exitCode = 1;
}
