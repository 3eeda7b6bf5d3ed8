import { parseArgs } from 'node:util';
import type { Numbers, Scenario } from '../sim/index.js';
import { flagFor, UsageError } from './usage.js';

const OPTIONS = {
  policy: { type: 'string', multiple: true },
  seed: { type: 'string' },
  check: { type: 'boolean' },
  json: { type: 'boolean' },
  html: { type: 'string' },
  list: { type: 'boolean' },
  help: { type: 'boolean', short: 'h' },
  version: { type: 'boolean' },
} as const;

/** `fault-ms`, `faultMs` and `FAULT_MS` are one name. */
export const plain = (name: string): string => name.toLowerCase().replace(/[-_\s]/g, '');

/** Any flag that is not one of ours is taken to change a scenario's number. */
export function parseArguments(args: string[]) {
  const { tokens } = parseArgs({ args, options: OPTIONS, strict: false, tokens: true });
  const others = tokens.flatMap((token) => (token.kind === 'option' && !(token.name in OPTIONS) ? token.name : []));
  const numberOptions = Object.fromEntries(others.map((name) => [name, { type: 'string' }])) as unknown;
  try {
    const options = { ...(numberOptions as object), ...OPTIONS };
    const { values, positionals } = parseArgs({ args, options, allowPositionals: true });
    const changes = others.map((name): [string, string] => [name, `${values[name as 'seed']}`]);
    return { ...values, positionals, changes };
  } catch (error) {
    const unknown = others.find((name) => (error as Error).message.includes(`'--${name} <value>' argument missing`));
    throw new UsageError(unknown ? `--${unknown} is not an option, or lacks its number` : (error as Error).message);
  }
}

const UNITS: readonly [suffix: string, units: Record<string, number>][] = [
  ['Ms', { ms: 1, s: 1000, min: 60_000 }],
  ['Share', { '%': 0.01 }],
];

export function parseNumber(name: string, text: string): number {
  const [, digits, unit] = /^\s*(\d[\d_]*\.?\d*(?:e\d+)?|\.\d+)\s*([a-z%]*)\s*$/.exec(text.toLowerCase()) ?? [];
  const units = UNITS.find(([suffix]) => name.endsWith(suffix))?.[1] ?? {};
  const scale = unit ? units[unit] : 1;
  if (!digits || typeof scale !== 'number') {
    const hint = Object.keys(units).length ? `, optionally with ${Object.keys(units).join(' or ')}` : '';
    throw new UsageError(`${flagFor(name)} must be a number such as 1500 or 0.25${hint}, and not "${text}"`);
  }
  return Number((Number(digits.replaceAll('_', '')) * scale).toPrecision(15));
}

/** Each scenario's numbers, with the changes that concern it. A change that concerns none is a mistake. */
export function numbersFor(scenarios: readonly Scenario[], changes: readonly [string, string][]): Numbers[] {
  const all = scenarios.map(({ numbers }) => ({ ...numbers }));
  const names = [...new Set(all.flatMap(Object.keys))];
  for (const [flag, text] of changes) {
    const name = names.find((known) => plain(known) === plain(flag));
    if (!name) throw new UsageError(`unknown option --${flag}. The numbers here are: ${names.map(flagFor).join(' ')}`);
    for (const numbers of all) if (name in numbers) numbers[name] = parseNumber(name, text);
  }
  return all;
}
