import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

const pathOf = (file) => fileURLToPath(new URL(file, import.meta.url));
const { name, exports } = JSON.parse(readFileSync(pathOf('package.json'), 'utf8'));

// Each entry of the package leads to its source.
const alias = Object.entries(exports)
  .filter(([, entry]) => entry.import)
  .map(([subpath, entry]) => ({
    find: new RegExp(`^${name}${subpath.slice(1)}$`),
    replacement: pathOf(entry.import.replace('dist/esm', 'src').replace(/\.js$/, '.ts')),
  }));

// undici 8 needs a newer Node than the rest does, and installs with the runtimes.
if (process.env.UNDICI === '8')
  alias.push({ find: /^undici$/, replacement: pathOf('test/runtimes/node_modules/undici/index.js') });

// These start processes and servers, or compute for long: npm run test:slow.
const SLOW_TESTS = 'test/**/*.slow.test.js';
const isSlow = !!process.env.SLOW;

export default defineConfig({
  resolve: { alias },
  test: {
    include: [isSlow ? SLOW_TESTS : 'test/**/*.test.js'],
    exclude: [
      '**/node_modules/**',
      ...(isSlow ? [] : [SLOW_TESTS]),
      // Those need browsers and other runtimes: npm run test:runtimes.
      ...(process.env.RUNTIMES ? [] : ['test/runtimes']),
    ],
    globalSetup: 'test/support/global-setup.js',
    // The default leaves one core free, which only the slow tests' servers need.
    maxWorkers: isSlow ? undefined : '100%',
    testTimeout: 60_000,
    hookTimeout: 120_000,
    execArgv: ['--expose-gc'],
    // A test that loads the built package does so as Node does, untransformed.
    server: { deps: { external: [/\/dist\//] } },
  },
});
