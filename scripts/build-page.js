import { readFileSync } from 'node:fs';
import { buildSync } from 'esbuild';

/** Bundles the report's script with its chart library, so that users install nothing. Their licences go with them. */
export function buildPage() {
  const options = { bundle: true, minify: true, target: 'es2022', outdir: 'dist/esm/cli/page' };
  const entryPoints = ['src/cli/page/main.ts'];
  const { outputs } = buildSync({ ...options, entryPoints, write: false, metafile: true }).metafile;
  const used = Object.entries(Object.values(outputs)[0].inputs).filter(([, { bytesInOutput }]) => bytesInOutput);
  const folders = new Set(used.flatMap(([path]) => /.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []));
  const licences = [...folders].map(
    (folder) => `${folder.split('node_modules/').at(-1)}\n${readFileSync(`${folder}/LICENSE`, 'utf8')}`,
  );
  buildSync({ ...options, entryPoints, banner: { js: `/*!\n${licences.join('\n')}*/` } });
  buildSync({ ...options, entryPoints: ['src/cli/page/style.css'] });
}
