import type { Scenario } from '../sim/index.js';

/** A mistake in what the user typed or wrote. */
export class UsageError extends Error {}

/** What was thrown while the user's file or scenario was checked, under its name. */
export const mistakeIn = (name: string, error: unknown): UsageError =>
  new UsageError(`${name}: ${`${(error as Error)?.message ?? error}`.replace('secondwind: ', '')}`);

export const EXIT = { policyFailed: 1, usage: 2 } as const;

/** What runs when no scenario is named. */
export const HEADLINE = ['blip', 'outage', 'fail-20', 'fail-50', 'dead-shard', 'herd', 'chain-3', 'stragglers'];

export const HELP = `Usage: secondwind simulate [scenario…] [options]

Runs retry policies, on the real engine, against faults in virtual time.
A scenario is a name from --list, "all", or a module of your own, such as ./failover.mjs.

  --policy <file>   A module or JSON file of policy options, to compare with the usual ones. May be repeated
  --check           Exit with 1 if your policy, or else the defaults, misses a goal or does worse than no retry
  --seed <n>        The same seed gives the same output (default 1)
  --json            Print JSON in place of the table
  --html <file>     Also write a report with charts
  --<number> <n>    Change one of a scenario's numbers, such as --clients 50 or --fault-ms 5000
  --list            List the scenarios and their numbers
  --help, --version

Exit codes: 0 done, 1 your policy or scenario ran away, threw or failed --check, 2 a wrong argument or file.

Example:
  echo 'export default { maxAttempts: 6, budget: false }' > policy.mjs
  secondwind simulate blip outage --policy policy.mjs --html report.html`;

export const flagFor = (name: string): string => `--${name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;

export const scenarioList = (scenarios: readonly Scenario[]): string =>
  scenarios
    .map(({ name, numbers = {}, describe }) => {
      const flags = Object.entries(numbers).map(([number, value]) => `${flagFor(number)} ${value}`);
      return `${name.padEnd(17)}${describe?.(numbers) ?? ''}\n${''.padEnd(17)}${flags.join(' ')}`;
    })
    .join('\n');
