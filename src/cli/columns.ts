import type { Measures } from '../sim/index.js';
import type { Row } from './compare.js';

/** Never rounds up to 100%. */
function percent(share: number): string {
  const scale = share > 0.999 ? 100 : 10;
  return `${Math.floor(share * 100 * scale + 1e-9) / scale}%`;
}

const times = (ratio: number): string => `${ratio.toFixed(ratio < 10 ? 2 : 0)}×`;
const time = (ms: number): string =>
  ms === Infinity ? 'never' : ms < 1000 ? `${Math.round(ms)} ms` : `${Number((ms / 1000).toPrecision(3))} s`;

/** Each measure's heading, and how its values are written. */
export const COLUMNS: Record<keyof Measures, [heading: string, write: (value: number) => string]> = {
  success: ['Success', percent],
  load: ['Load', times],
  peak: ['Peak', times],
  backMs: ['Back', time],
  p50Ms: ['p50', time],
  p99Ms: ['p99', time],
  p999Ms: ['p99.9', time],
  tookMs: ['Took', time],
  immediate: ['Immediate refusals', percent],
  calls: ['Calls', (count) => `${Math.round(count)}`],
  successes: ['Successes', (count) => `${Math.round(count)}`],
  requests: ['Requests', (count) => `${Math.round(count)}`],
};

export const LEGEND = [
  'Success: calls that succeed, of those made during the fault. Load: requests that the server gets for each of them.',
  'Peak: the busiest second afterwards, over the normal rate. Back: the time until 90% of new calls succeed in 1 s.',
  'p50, p99.9: how long callers wait. Took: the time for a whole batch. "never" means not within the run.',
];

export const write = (name: keyof Measures, value: number | null | undefined): string =>
  typeof value === 'number' ? COLUMNS[name][1](value) : '';

const SHOWN = ['success', 'load', 'peak', 'backMs', 'p50Ms', 'p999Ms', 'tookMs'] as const;

export const nameOf = (measure: keyof Measures): string => COLUMNS[measure][0].toLowerCase();

function remark({ checks, error }: Row): string {
  const missed = checks
    .filter(({ isMet }) => !isMet)
    .map(({ measure }) => (measure === 'successes' ? 'success' : measure));
  return error ?? (missed.length ? `misses: ${[...new Set(missed)].map(nameOf).join(', ')}` : '');
}

/** A heading row, then a row for each policy. The last column is for remarks. */
export function cellsOf(rows: readonly Row[]): string[][] {
  const names = SHOWN.filter((name) => rows.some(({ result }) => typeof result?.[name] === 'number'));
  return [
    ['Policy', ...names.map((name) => COLUMNS[name][0]), ''],
    ...rows.map((row) => [row.policy, ...names.map((name) => write(name, row.result?.[name])), remark(row)]),
  ];
}
