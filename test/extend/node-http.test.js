// The example's behaviour is tested in test/http/contract.test.js, with every other HTTP client's.
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { importsOf } from '../support/imports.js';

const EXAMPLE = 'examples/node-http/client.js';

test('a complete client adapter takes under 100 lines', () => {
  expect(readFileSync(EXAMPLE, 'utf8').split('\n').length).toBeLessThan(100);
});

test('and needs nothing but Node and secondwind/extend', () => {
  expect(importsOf(EXAMPLE).filter((path) => !path.startsWith('node:'))).toEqual(['secondwind/extend']);
});
