import type { Measures, SimulationResult } from '../sim/index.js';
import { COLUMNS, write } from './columns.js';
import type { Comparison, Row } from './compare.js';

/** What a run means for the policy on trial, in plain words. */
export interface Verdict {
  readonly policy: string;
  /** `unjudged` where the scenario has no goals for these numbers. */
  readonly grade: 'good' | 'poor' | 'unjudged';
  readonly text: string;
}

function facts({ success, load, backMs, tookMs, p999Ms }: SimulationResult): string {
  if (success === null) return 'No call was made in the measured time.';
  const calls = success ? `${write('success', success)} of calls succeed` : 'Calls fail while the fault lasts';
  const sentences = [`${calls}, and the server gets ${write('load', load)} its normal load.`];
  if (backMs === Infinity) sentences.push('Service does not come back within the run.');
  else if (backMs) sentences.push(`Service is back ${write('backMs', backMs)} after the fault.`);
  if (tookMs === Infinity) sentences.push('The work is unfinished when the run ends.');
  else if (tookMs) sentences.push(`The work takes ${write('tookMs', tookMs)}.`);
  else if (p999Ms === Infinity) sentences.push('Some calls never end.');
  else if (p999Ms) sentences.push(`One call in 1,000 waits ${write('p999Ms', p999Ms)} or more.`);
  return sentences.join(' ');
}

function shortfall(name: keyof Measures, result: SimulationResult, { goals }: Comparison): string {
  if (result[name] === null) return `${COLUMNS[name][0].toLowerCase()} was not measured`;
  const { min = -Infinity, max } = goals?.[name] ?? {};
  const bound = (result[name] as number) < min ? `at least ${write(name, min)}` : `at most ${write(name, max)}`;
  return `${COLUMNS[name][0].toLowerCase()} is ${write(name, result[name])}, and should be ${bound}`;
}

/** Names another policy that does clearly better, with its price. */
function rival(own: SimulationResult, rows: readonly Row[]): string {
  const others = rows.flatMap(({ policy, result }) => (result ? { policy, ...result } : []));
  const [surer] = others.toSorted((a, b) => (b.success ?? 0) - (a.success ?? 0));
  if (surer && (surer.success ?? 0) > (own.success ?? 1) + 0.05) {
    return ` With "${surer.policy}", ${write('success', surer.success)} succeed, at ${write('load', surer.load)} load.`;
  }
  const isAsSure = ({ success }: Measures): boolean => success === 1 && own.success === 1;
  const quicker = others.find((other) => isAsSure(other) && 5 * (other.p999Ms ?? 0) < (own.p999Ms ?? 0));
  return quicker
    ? ` With "${quicker.policy}", the slowest wait ${write('p999Ms', quicker.p999Ms)}, at ${write('load', quicker.load)} load.`
    : '';
}

/** Judges the user's policies, or the defaults if there are none. */
export function verdictsOf(comparison: Comparison): Verdict[] {
  const { rows } = comparison;
  const own = rows.filter(({ isOwn }) => isOwn);
  return (own.length ? own : rows.filter(({ policy }) => policy.startsWith('defaults'))).map((row) => {
    const { policy, result } = row;
    if (!result) return { policy, grade: 'poor', text: `It ${row.error}.` };
    const { missed } = result;
    const shortfalls = missed?.map((name) => shortfall(name, result, comparison)).join('; ');
    const opening = shortfalls ? `Falls short: ${shortfalls}. ` : missed ? 'Holds up. ' : '';
    const grade = shortfalls ? 'poor' : missed ? 'good' : 'unjudged';
    return { policy, grade, text: opening + facts(result) + rival(result, rows) };
  });
}
