import { MARGINS } from '../sim/harm.js';
import type { Check } from '../sim/index.js';
import { COLUMNS, write } from './columns.js';

const { successShare, loadFactor, requestsForRescue, backFactor, backMs } = MARGINS;

/** How the bounds that come from no retry are worked out. */
export const HARM_RULES = [
  'Every scenario is also run with no retry, on the same seed.',
  `Success may be ${100 * successShare} points below that run's.`,
  `Load may be ${loadFactor} times that run's, plus ${requestsForRescue.traffic} requests for each call that retrying rescues (${requestsForRescue.batch} in a batch).`,
  `Service must be back within ${backFactor} times that run's time, plus ${write('backMs', backMs)}.`,
].join(' ');

const ALWAYS: Partial<Record<Check['measure'], string>> = {
  success: 'A call is made in the measured time',
  successes: 'Some call succeeds',
  backMs: 'Service comes back',
  tookMs: 'The work ends',
};

/** What a check asks for, in words. */
export function goalOf({ source, measure, min, max }: Check): string {
  const [heading] = COLUMNS[measure];
  if (source === 'always') return ALWAYS[measure] ?? heading;
  const bounds = [
    ...(min === undefined ? [] : [`at least ${write(measure, min)}`]),
    ...(max === undefined ? [] : [`at most ${write(measure, max)}`]),
  ];
  return `${heading} ${bounds.join(' and ')} (${source === 'scenario' ? "the scenario's goal" : 'from no retry'})`;
}
