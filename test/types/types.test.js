import { spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';

// It reads the declarations in dist/, as a user's compiler does.
test('api.ts compiles, and each of its mistakes is an error', () => {
  const { stdout, status } = spawnSync('npx', ['tsc', '-p', 'test/types', '--listFiles'], { encoding: 'utf8' });
  expect(stdout.split('\n').filter((line) => line.includes('error TS'))).toEqual([]);
  expect([status, stdout.includes('test/types/api.ts')]).toEqual([0, true]);
});
