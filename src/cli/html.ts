import { readFileSync } from 'node:fs';
import { cellsOf, LEGEND } from './columns.js';
import type { Comparison } from './compare.js';
import { verdictsOf } from './verdict.js';

const asText = (text: string): string => text.replace(/[&<>"']/g, (mark) => `&#${mark.charCodeAt(0)};`);
const pagePart = (name: string): string => readFileSync(new URL(`page/${name}`, import.meta.url), 'utf8');
const MARKS = { good: '✓', poor: '✗', unjudged: '•' };

function summary(comparison: Comparison, index: number): string {
  const verdicts = verdictsOf(comparison).map(
    ({ policy, grade, text }) =>
      `<dd class="${grade}"><span aria-hidden="true">${MARKS[grade]}</span> <b>${asText(policy)}</b>: ${asText(text)}</dd>`,
  );
  return `<dt><a href="#scenario-${index}">${asText(comparison.description)}</a></dt>${verdicts.join('')}`;
}

function section({ scenario, description, rows }: Comparison, index: number): string {
  const table = cellsOf(rows).map((cells, row) => {
    const tag = row ? 'td' : 'th';
    const own = rows[row - 1]?.isOwn ? ' class="own"' : '';
    return `<tr${own}>${cells.map((cell) => `<${tag}>${asText(cell)}</${tag}>`).join('')}</tr>`;
  });
  return `<section id="scenario-${index}"><h2>${asText(description)} <code>${asText(scenario)}</code></h2>
<div class="wide"><table>${table.join('')}</table></div>
<p class="key"><span><i class="fault"></i>the fault</span> <span><i class="open"></i>breaker open</span>
<span><i class="line"></i>requests, success, p99</span> <span><i class="dashes"></i>calls made, median</span></p>
<div class="wide charts"></div></section>`;
}

/** One file that needs no network. */
export function reportOf(comparisons: readonly Comparison[], seed: number): string {
  const data = JSON.stringify(comparisons, (_, value) =>
    typeof value === 'number' && Number.isFinite(value) ? Number(value.toPrecision(6)) : value,
  );
  return `<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>secondwind simulation</title><link rel="icon" href="data:,"><style>${pagePart('style.css')}</style></head>
<body><h1>What each retry policy does</h1>
<p class="note">Simulated on secondwind's real engine in virtual time, with seed ${seed}.</p>
<dl>${comparisons.map(summary).join('\n')}</dl>
<p class="note">${LEGEND.map(asText).join(' ')} In the charts, success and latency belong to the time at which a call began, or in a batch ended.</p>
${comparisons.map(section).join('\n')}
<script type="application/json" id="data">${data.replaceAll('<', '\\u003c')}</script>
<script>${pagePart('charts.js')}</script></body></html>
`;
}
