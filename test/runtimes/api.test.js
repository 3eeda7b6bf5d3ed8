// A change to the public API must show in review. `npm run test:runtimes -- -u` rewrites the report.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { Extractor, ExtractorConfig } from '@microsoft/api-extractor';
import { expect, test } from 'vitest';

test('api-report.md is current', async () => {
  const folder = resolve('.scratch/api');
  const entries = Object.entries(JSON.parse(readFileSync('package.json')).exports).filter(([, entry]) => entry.import);
  const lines = entries.map(
    ([name, entry]) => `export * as secondwind${name.slice(1).replace('/', '_')} from '../.${entry.import}';`,
  );
  mkdirSync(folder, { recursive: true });
  writeFileSync(`${folder}/all.d.ts`, lines.join('\n'));
  const compilerOptions = { strict: true, target: 'es2022', module: 'nodenext', skipLibCheck: true, types: ['node'] };
  const config = ExtractorConfig.prepare({
    packageJsonFullPath: resolve('package.json'),
    configObject: {
      projectFolder: resolve('.'),
      mainEntryPointFilePath: `${folder}/all.d.ts`,
      newlineKind: 'lf',
      compiler: { overrideTsconfig: { compilerOptions, files: [`${folder}/all.d.ts`] } },
      apiReport: {
        enabled: true,
        reportFileName: 'all',
        reportFolder: folder,
        reportTempFolder: folder,
        includeForgottenExports: true,
      },
    },
  });
  Extractor.invoke(config, {
    localBuild: true,
    messageCallback: (message) => Object.assign(message, { handled: true }),
  });
  const report = readFileSync(`${folder}/all.api.md`, 'utf8').replace(/^ *\/\/ (@public|\(undocumented).*\n/gm, '');
  expect(report.match(/.*ae-forgotten-export.*/g)).toBeNull();
  // The report declares every type that a public signature names, and then lists what each entry exports.
  const declared = [...report.matchAll(/^(?:interface|type|class|const|function) (\w+)/gm)].map(([, name]) => name);
  const exported = report
    .match(/export \{[^}]*\}/g)
    .join(' ')
    .match(/\w+/g);
  expect([declared.length > 100, declared.filter((name) => !exported.includes(name))]).toEqual([true, []]);
  await expect(report).toMatchFileSnapshot('../../api-report.md');
});
