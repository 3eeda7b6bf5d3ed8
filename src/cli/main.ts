#!/usr/bin/env node
import { mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { aSeed } from '../sim/simulate.js';
import { adviceOf } from './advice.js';
import { numbersFor, parseArguments, parseNumber } from './arguments.js';
import { LEGEND } from './columns.js';
import { type Comparison, type NamedPolicy, prepare } from './compare.js';
import { reportOf } from './html.js';
import { loadPolicy } from './policy-file.js';
import { progressLine } from './progress.js';
import { loadScenarios } from './scenario-files.js';
import { tableOf } from './table.js';
import { EXIT, HELP, scenarioList, UsageError } from './usage.js';
import { verdictsOf } from './verdict.js';

type Arguments = ReturnType<typeof parseArguments>;

function checkReportPath(path: string): void {
  // A slip such as `--html policy.mjs` must not overwrite that file.
  if (!/\.html?$/i.test(path)) throw new UsageError(`--html needs a file name that ends in .html, and not "${path}"`);
  try {
    mkdirSync(dirname(path), { recursive: true });
    if (statSync(path, { throwIfNoEntry: false })?.isDirectory()) throw new Error('it is a folder');
  } catch (error) {
    throw new UsageError(`cannot write ${path}: ${(error as Error).message}`);
  }
}

async function simulateAll(names: string[], args: Arguments): Promise<void> {
  const { json, html, policy: files = [] } = args;
  const seed = parseNumber('seed', args.seed ?? '1');
  if (aSeed(seed)) throw new UsageError(`--seed must be ${aSeed(seed)}`);
  const scenarios = await loadScenarios(names);
  const numbers = numbersFor(scenarios, args.changes);
  const runs = scenarios.map((scenario, index) => prepare(scenario, numbers[index] ?? {}));
  const ownPolicies: NamedPolicy[] = [];
  for (const file of new Set(files)) ownPolicies.push([file, await loadPolicy(file)]);
  if (html !== undefined) checkReportPath(html);

  const progress = progressLine();
  const comparisons: Comparison[] = [];
  // Nobody reads the stacks of simulated timeouts, and they would double the time.
  Error.stackTraceLimit = 0;
  for (const [index, run] of runs.entries()) {
    const onProgress = (policy: string, share: number): void =>
      progress.show(`${scenarios[index]?.name}: ${policy}`, (index + share) / runs.length);
    const comparison = await run({ ownPolicies, seed, onProgress });
    comparisons.push(comparison);
    progress.clear();
    if (!json) console.log(tableOf(comparison));
  }

  if (json) console.log(jsonOf(comparisons, seed));
  else {
    const advice = adviceOf(comparisons).map(({ text }) => text);
    console.log([...LEGEND, ...(names.length ? [] : ['For more scenarios: --list']), '', ...advice].join('\n'));
  }
  if (html) {
    writeFileSync(html, reportOf(comparisons, ownPolicies, seed));
    console.error(`Wrote ${html}`);
  }
  const failures = comparisons.flatMap(args.check ? failedChecks : errors);
  for (const failure of failures) console.error(`secondwind: ${failure}`);
  if (failures.length) process.exitCode = EXIT.policyFailed;
}

const errors = ({ scenario, rows }: Comparison): string[] =>
  rows
    .filter(({ policy, error, isOwn }) => error && (isOwn || policy === 'defaults'))
    .map(({ policy, error }) => `in ${scenario}, ${policy} ${error}`);

const failedChecks = (comparison: Comparison): string[] =>
  verdictsOf(comparison)
    .filter(({ grade }) => grade !== 'good')
    .map(({ policy, text }) => `in ${comparison.scenario}, ${policy}: ${text}`);

function jsonOf(comparisons: readonly Comparison[], seed: number): string {
  const scenarios = comparisons.map((comparison) => ({ ...comparison, verdicts: verdictsOf(comparison) }));
  const advice = adviceOf(comparisons);
  // JSON would write Infinity as null, which here means "does not apply".
  return JSON.stringify({ version: 1, seed, advice, scenarios }, (_, value) =>
    value === Infinity ? 'Infinity' : value,
  );
}

async function main(): Promise<void> {
  const args = parseArguments(process.argv.slice(2));
  const [command, ...names] = args.positionals;
  if (args.version) {
    console.log(JSON.parse(readFileSync(new URL('../../../package.json', import.meta.url), 'utf8')).version);
  } else if (args.list) console.log(scenarioList(await loadScenarios(names.length ? names : ['all'])));
  else if (args.help || !command || command === 'help') console.log(HELP);
  else if (command === 'simulate') await simulateAll(names, args);
  else throw new UsageError(`unknown command "${command}". The one command is simulate`);
}

// A reader such as `head` may leave early.
process.stdout.on('error', () => process.exit());

main()
  .catch((error) => {
    const isUsage = error instanceof UsageError;
    console.error(`secondwind: ${error.message}${isUsage ? '\nSee secondwind --help' : ''}`);
    process.exitCode = isUsage ? EXIT.usage : EXIT.policyFailed;
  })
  // A policy file may have left a connection or a timer behind.
  .then(() => process.stdout.write('', () => process.exit()));
