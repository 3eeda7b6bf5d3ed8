import type { Moment } from '../../sim/timeline.js';
import type { Row } from '../compare.js';
import { element } from './elements.js';

/** One policy's line. */
export interface Series extends Pick<Row, 'policy' | 'isOnTrial' | 'isBaseline'> {
  readonly colour: string;
  readonly moments: readonly Moment[];
}

/** How many `--series-n` colours the style sheet has. */
const COLOURS = 6;

/** The policies on trial come first and then no retry, since those are the lines that are shown at first. */
export function seriesOf(rows: readonly Row[]): Series[] {
  const rank = ({ isOnTrial, isBaseline }: Row): number => 2 * Number(isOnTrial) + Number(isBaseline);
  let coloursUsed = 0;
  function colourOf({ isOnTrial, isBaseline }: Row, index: number): string {
    if (isBaseline) return 'var(--faint)';
    return isOnTrial && !index ? 'var(--own)' : `var(--series-${1 + (coloursUsed++ % COLOURS)})`;
  }
  return rows
    .filter(({ result }) => result)
    .sort((a, b) => rank(b) - rank(a))
    .map((row, index) => ({ ...row, colour: colourOf(row, index), moments: row.result?.timeline ?? [] }));
}

export function swatchOf({ colour, isBaseline }: Series): HTMLElement {
  const swatch = element('i', isBaseline ? 'swatch dashed' : 'swatch');
  swatch.style.color = colour;
  return swatch;
}
