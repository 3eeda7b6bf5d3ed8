import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.js'],
    // Those need browsers and other runtimes: npm run test:runtimes.
    exclude: ['**/node_modules/**', ...(process.env.npm_lifecycle_event === 'test:runtimes' ? [] : ['test/runtimes'])],
    globalSetup: 'test/support/global-setup.js',
    testTimeout: 60_000,
    hookTimeout: 120_000,
    execArgv: ['--expose-gc'],
    // Tests load the built package as Node does, untransformed.
    server: { deps: { external: [/\/dist\//] } },
  },
});
