#!/usr/bin/env node
import { mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import type { PolicyOptions } from '../engine/policy-options.js';
import { aSeed } from '../sim/simulate.js';
import { numbersFor, parseArguments, parseNumber } from './arguments.js';
import { LEGEND } from './columns.js';
import { type Comparison, prepare } from './compare.js';
import { loadPolicy, loadScenarios } from './files.js';
import { reportOf } from './html.js';
import { progressLine } from './progress.js';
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
  const ownPolicies: [string, PolicyOptions][] = [];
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
  else console.log([...LEGEND, ...(names.length ? [] : ['', 'For more scenarios: --list'])].join('\n'));
  if (html) {
    writeFileSync(html, reportOf(comparisons, seed));
    console.error(`Wrote ${html}`);
  }
  for (const { scenario, rows } of comparisons) {
    for (const { policy, error, isOwn } of rows) {
      if (!error || !(isOwn || policy === 'defaults')) continue;
      console.error(`secondwind: in ${scenario}, ${policy} ${error}`);
      process.exitCode = EXIT.policyFailed;
    }
  }
}

function jsonOf(comparisons: readonly Comparison[], seed: number): string {
  const scenarios = comparisons.map((comparison) => ({ ...comparison, verdicts: verdictsOf(comparison) }));
  // JSON would write it as null, which here means "does not apply".
  return JSON.stringify({ version: 1, seed, scenarios }, (_, value) => (value === Infinity ? 'Infinity' : value));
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
