import { execFile } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { afterAll, expect, test } from 'vitest';

const cwd = mkdtempSync(join(tmpdir(), 'simulate-'));
afterAll(() => rmSync(cwd, { recursive: true }));

const FILES = {
  'once.mjs': 'export default { maxAttempts: 1 }',
  'named.mjs': 'export const maxAttempts = 1;',
  'object.mjs': 'export const options = { maxAttempts: 1, notAppliedStatuses: [429] }; setInterval(() => {}, 1000);',
  'common.cjs': '\ufeffmodule.exports = { maxAttempts: 1 };\r\n',
  'wrong.mjs': 'export default { retries: 3 }',
  'broken.mjs': 'export default {',
  'empty.mjs': '',
  'endless.mjs': 'export default { maxAttempts: Infinity, baseDelayMs: 0, budget: false, breaker: false }',
  'own.mjs': `export default { name: 'own', numbers: { items: 2 },
    plan: ({ items }) => ({ load: { calls: items, workers: 1 }, server: () => () => ({ latencyMs: 10 }) }) }`,
};
for (const [name, text] of Object.entries(FILES)) writeFileSync(join(cwd, name), text);

const run = (line) =>
  new Promise((done) => {
    const args = [resolve('dist/esm/cli/main.js'), ...line.split(' ')];
    execFile(process.execPath, args, { cwd, maxBuffer: 1e8 }, (error, out, err) =>
      done({ code: error?.code ?? 0, out, err }),
    );
  });
const json = async (line) => JSON.parse((await run(`simulate ${line} --json`)).out).scenarios;

test('prints a table of the usual policies, the same for the same seed', async () => {
  const { code, out } = await run('simulate fail-once --seed 5');
  expect(code).toBe(0);
  expect(out).toMatch(
    /no retry +0% +1.00×.*misses: success\n.*immediate.*\n.*no jitter.*\n.*textbook.*\n +defaults +100% +2.00×/,
  );
  expect((await run('simulate fail-once --seed 5')).out).toBe(out);
});

test.each(['once.mjs', 'named.mjs', 'object.mjs', 'common.cjs'])('reads the policy in %s', async (file) => {
  const [{ rows, verdicts }] = await json(`fail-once --policy ${file}`);
  expect(rows.at(-1)).toMatchObject({ policy: file, isOwn: true, result: { success: 0, requests: 100 } });
  expect(verdicts).toMatchObject([{ grade: 'poor', text: expect.stringContaining('should be at least 100%') }]);
});

test('takes names and numbers as people write them', async () => {
  const [{ numbers }] = await json('Fail_20 --callsPerSecond=2 --fault-ms 1.5s --FAILURE-SHARE 7% --clients 1_0');
  expect(numbers).toEqual({ clients: 10, callsPerSecond: 2, faultMs: 1500, failureShare: 0.07 });
});

test("runs a scenario of the user's own", async () => {
  expect((await json('own.mjs --items 7'))[0].rows[0].result).toMatchObject({ calls: 7, tookMs: 70 });
});

test.each([
  ['--help', 'Usage: secondwind simulate'],
  ['simulate --list', '--failure-share 0.2'],
  ['--version', JSON.parse(readFileSync('package.json')).version],
])('%s', async (line, text) => expect(await run(line)).toMatchObject({ code: 0, out: expect.stringContaining(text) }));

test.each([
  ['run', 'unknown command "run"'],
  ['simulate blob', 'unknown scenario "blob"'],
  ['simulate blip --verbose', '--verbose is not an option'],
  ['simulate blip --workers 3', 'The numbers here are: --clients'],
  ['simulate blip --clients 1,000', 'and not "1,000"'],
  ['simulate blip --clients 0', 'clients must be a whole number from 1'],
  ['simulate fail-5 --failure-share 20', 'such as 0.2 for 20%'],
  ['simulate --seed 1.5', '--seed must be a whole number'],
  ['simulate --policy absent.mjs', 'absent.mjs does not exist'],
  ['simulate --policy wrong.mjs', 'wrong.mjs: unknown option retries: use maxAttempts'],
  ['simulate --policy broken.mjs', 'broken.mjs: Unexpected end'],
  ['simulate --policy empty.mjs', 'it exports nothing'],
  ['simulate once.mjs', 'pass it with --policy'],
  ['simulate --html once.mjs', 'ends in .html'],
])('%s is refused', async (line, text) => {
  expect(await run(line)).toEqual({ code: 2, out: '', err: expect.stringContaining(text) });
});

test('a runaway policy ends with a message', async () => {
  const { code, err } = await run('simulate bad-items --calls 1000 --workers 100 --policy endless.mjs');
  expect([code, err]).toEqual([1, expect.stringMatching(/in bad-items, endless.mjs ran away, with \d+ requests/)]);
});
