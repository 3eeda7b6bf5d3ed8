import { cellsOf } from './columns.js';
import type { Comparison } from './compare.js';

/** One scenario, for a terminal. */
export function tableOf({ scenario, description, rows }: Comparison): string {
  const cells = cellsOf(rows);
  const widthOf = (column: number): number => Math.max(...cells.map((row) => row[column]?.length ?? 0));
  const pad = (cell: string, column: number, { length }: string[]): string =>
    !column ? cell.padEnd(Math.max(20, widthOf(0))) : column < length - 1 ? cell.padStart(widthOf(column) + 1) : cell;
  const lines = cells.map((row) => `  ${row.map(pad).join('  ')}`.trimEnd());
  return [`${scenario}: ${description}`, ...lines, ''].join('\n');
}
