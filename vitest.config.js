import { defineConfig } from 'vitest/config';

// undici 8 needs a newer Node than the rest does, and installs with the runtimes.
const undici8 = new URL('test/runtimes/node_modules/undici/index.js', import.meta.url).pathname;

export default defineConfig({
  resolve: { alias: process.env.UNDICI === '8' ? { undici: undici8 } : {} },
  test: {
    include: ['test/**/*.test.js'],
    // Those need browsers and other runtimes: npm run test:runtimes.
    exclude: ['**/node_modules/**', ...(process.env.RUNTIMES ? [] : ['test/runtimes'])],
    globalSetup: 'test/support/global-setup.js',
    testTimeout: 60_000,
    hookTimeout: 120_000,
    execArgv: ['--expose-gc'],
    // Tests load the built package as Node does, untransformed.
    server: { deps: { external: [/\/dist\//] } },
  },
});
