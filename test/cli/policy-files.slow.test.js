import { expect, test } from 'vitest';
import { simulateWith } from './run.js';

const COMPILED = 'Object.defineProperty(exports, "__esModule", { value: true });';
const read = (name, content) => simulateWith({ [name]: content }, `fail-once --calls 3 --json --policy ${name}`);

test.each([
  ['plain.json', '{ "maxAttempts": 1 }'],
  ['UPPER.JSON', '\ufeff{ "maxAttempts": 1 }\r\n'],
  ['marked.mjs', '\ufeffexport default { maxAttempts: 1 }\r\n'],
  ['named.cjs', 'exports.maxAttempts = 1;'],
  ['object.cjs', 'exports.policy = { maxAttempts: 1 };'],
  ['shorthand.cjs', 'const policy = { maxAttempts: 1 }; module.exports = { policy };'],
  ['compiled-default.cjs', `${COMPILED} exports.default = { maxAttempts: 1 };`],
  ['compiled-object.cjs', `${COMPILED} exports.policy = { maxAttempts: 1 };`],
  ['compiled-named.cjs', `${COMPILED} exports.maxAttempts = 1;`],
])('reads %s', (name, content) => {
  expect(JSON.parse(read(name, content).out).scenarios[0].rows.at(-1).result.requests).toBe(3);
});

test('one named export that is an option is taken as that option', () => {
  expect(read('p.mjs', 'export const throttle = { wrong: 1 };').err).toMatch(/throttle/);
});

test.each([
  ['forgot.js', 'const policy = { maxAttempts: 1 };', 'exports nothing'],
  ['empty.cjs', '', 'exports nothing'],
  ['empty.json', '{}', 'exports nothing'],
  ['unset.mjs', 'export default { maxAttempts: undefined }', 'exports nothing'],
  ['http.mjs', 'export default { propagate: true }', 'ignores every option that it sets (propagate)'],
  ['promise.mjs', 'export default Promise.resolve({ maxAttempts: 1 })', 'a promise'],
  ['list.json', '[{ "maxAttempts": 1 }]', 'an object of policy options'],
  ['function.mjs', 'export default () => ({ maxAttempts: 1 })', 'an object of policy options'],
  ['misspelt.cjs', 'module.exports = { braker: { maxAttempts: 1 } }', 'unknown option braker'],
  ['policy.MJS', 'export default { maxAttempts: 1 }', 'rename it to policy.mjs'],
  ['policy.yaml', 'maxAttempts: 1', 'use .mjs, .cjs, .js or .json'],
  ['wide.mjs', Buffer.from('\ufeffexport default { maxAttempts: 1 }', 'utf16le'), 'UTF-16'],
  ['wide.json', Buffer.from('\ufeff{ "maxAttempts": 1 }', 'utf16le').swap16(), 'UTF-16'],
  ['syntax.mjs', 'export default {\n  maxAttempts: 1\n  budget: false,\n}', 'line 3'],
  ['syntax.cjs', 'module.exports = {\n  maxAttempts: 1\n  budget: false,\n}', 'line 3'],
  ['syntax.js', 'export default {\n  maxAttempts: 1\n  budget: false,\n}', 'line 3'],
  ['syntax.json', '{\n  "maxAttempts": 1\n  "budget": false\n}', 'line 3'],
  ['module.cjs', 'export default { maxAttempts: 1 }', 'end its name in .mjs'],
])('%s is refused, with the cause', (name, content, cause) => {
  expect(read(name, content)).toEqual({ code: 2, out: '', err: expect.stringContaining(cause) });
});

test('TypeScript works where Node runs it, and is otherwise named as the cause', () => {
  const { code, err } = read('policy.ts', 'const maxAttempts: number = 1;\nexport default { maxAttempts };');
  if (process.features.typescript) expect(code).toBe(0);
  else expect(err).toContain('does not run TypeScript');
});
