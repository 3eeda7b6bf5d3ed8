import { gzipSync } from 'node:zlib';
import { build } from 'esbuild';

/** Growth past a ceiling fails. docs/performance.md says why both are over their targets. */
const SIZES = { retry: { target: 6000, ceiling: 6200 }, createFetch: { target: 11_000, ceiling: 14_800 } };

for (const [name, { target, ceiling }] of Object.entries(SIZES)) {
  const { outputFiles } = await build({
    stdin: { contents: `export { ${name} } from 'secondwind';`, resolveDir: '.' },
    bundle: true,
    minify: true,
    format: 'esm',
    write: false,
  });
  const bytes = gzipSync(outputFiles[0].contents, { level: 9 }).length;
  console.log(
    `${name}: ${bytes} bytes bundled, minified and gzipped (target ${target}${bytes > target ? ', missed' : ''})`,
  );
  if (bytes > ceiling) process.exitCode = 1;
}
