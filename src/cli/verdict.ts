import type { Check, Measures, SimulationResult } from '../sim/index.js';
import { nameOf, write } from './columns.js';
import type { Comparison, Row } from './compare.js';
import type { Suspect } from './suspect.js';

/** What a run means for the policy on trial, in plain words. */
export interface Verdict {
  readonly policy: string;
  /** `unjudged` where no call was made in the measured time. */
  readonly grade: 'good' | 'poor' | 'unjudged';
  readonly text: string;
}

function facts({ success, load, backMs, tookMs, p999Ms }: SimulationResult): string {
  const calls = success ? `${write('success', success)} of calls succeed` : 'Calls fail while the fault lasts';
  const sentences = [`${calls}, and the server gets ${write('load', load)} its normal load.`];
  if (backMs && backMs < Infinity) sentences.push(`Service is back ${write('backMs', backMs)} after the fault.`);
  if (tookMs && tookMs < Infinity) sentences.push(`The work takes ${write('tookMs', tookMs)}.`);
  else if (p999Ms === Infinity) sentences.push('Some calls never end.');
  else if (p999Ms) sentences.push(`One call in 1,000 waits ${write('p999Ms', p999Ms)} or more.`);
  return sentences.join(' ');
}

function shortfall({ source, measure, value, min = -Infinity, max }: Check, baseline?: Measures): string {
  if (measure === 'successes' && !value) return 'no call succeeds in the whole run';
  if (value === null) return `${nameOf(measure)} was not measured`;
  if (measure === 'backMs' && value === Infinity) {
    return `service never comes back${baseline?.backMs === Infinity ? ', nor does it with no retry' : ''}`;
  }
  if (measure === 'tookMs' && value === Infinity) return 'the work never ends';
  const bound = value < min ? `at least ${write(measure, min)}` : `at most ${write(measure, max)}`;
  const standard = source === 'no retry' ? ` (no retry: ${write(measure, baseline?.[measure])})` : '';
  return `${nameOf(measure)} is ${write(measure, value)}, and should be ${bound}${standard}`;
}

function hint(suspect: Suspect | undefined): string {
  if (!suspect) return '';
  const { option, withoutIt } = suspect;
  return withoutIt ? ` Without your ${option} option, it ${withoutIt}.` : ` The option to look at is ${option}.`;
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

function verdictOf({ policy, result, checks, error, suspect }: Row, rows: readonly Row[]): Verdict {
  if (!result) return { policy, grade: 'poor', text: `It ${error}.${hint(suspect)}` };
  if (result.success === null) return { policy, grade: 'unjudged', text: 'No call was made in the measured time.' };
  const baseline = rows.find(({ isBaseline }) => isBaseline)?.result;
  const shortfalls = new Set(checks.filter(({ isMet }) => !isMet).map((check) => shortfall(check, baseline)));
  const story = facts(result) + rival(result, rows);
  if (!shortfalls.size) return { policy, grade: 'good', text: `Holds up. ${story}` };
  return { policy, grade: 'poor', text: `Falls short: ${[...shortfalls].join('; ')}.${hint(suspect)} ${story}` };
}

/** Judges the user's policies, or the defaults if there are none. */
export const verdictsOf = ({ rows }: Comparison): Verdict[] =>
  rows.filter(({ isOnTrial }) => isOnTrial).map((row) => verdictOf(row, rows));
