import { readFileSync } from 'node:fs';
import { inspect } from 'node:util';
import { adviceOf } from './advice.js';
import { cellsOf, LEGEND, write } from './columns.js';
import type { Comparison, NamedPolicy, Row } from './compare.js';
import { goalOf, HARM_RULES } from './goal-text.js';
import { type Verdict, verdictsOf } from './verdict.js';

const asText = (text: string): string => text.replace(/[&<>"']/g, (mark) => `&#${mark.charCodeAt(0)};`);
const pagePart = (name: string): string => readFileSync(new URL(`page/${name}`, import.meta.url), 'utf8');
const MARKS = { good: '✓', poor: '✗', unjudged: '•' };

const mark = (grade: Verdict['grade']): string =>
  `<span class="mark ${grade}" aria-hidden="true">${MARKS[grade]}</span>`;

function optionsOf([name, options]: NamedPolicy): string {
  const lines = Object.entries(options).map(([option, value]) => `${option}: ${inspect(value, { breakLength: 60 })}`);
  return `<figure class="options"><figcaption>${asText(name)} sets</figcaption><pre>${asText(lines.join('\n'))}</pre></figure>`;
}

function summary(comparison: Comparison, index: number): string {
  const verdicts = verdictsOf(comparison).map(
    ({ policy, grade, text }) => `<dd>${mark(grade)}<b>${asText(policy)}</b>: ${asText(text)}</dd>`,
  );
  const link = `<a href="#scenario-${index}">${asText(comparison.description)}</a>`;
  return `<dt>${link} <code>${asText(comparison.scenario)}</code></dt>${verdicts.join('')}`;
}

function goalTable({ policy, checks, error }: Row, baseline: Row | undefined): string {
  if (error) return `<p>${mark('poor')}<b>${asText(policy)}</b> ${asText(error)}</p>`;
  const lines = checks.map((check) => {
    const { measure, value, isMet } = check;
    const figures = [value, baseline?.result?.[measure]].map(
      (figure) => `<td>${write(measure, figure) || 'none'}</td>`,
    );
    const outcome = `<td class="${isMet ? 'good' : 'poor'}">${isMet ? 'met' : 'missed'}</td>`;
    return `<tr><td>${asText(goalOf(check))}</td>${figures.join('')}${outcome}</tr>`;
  });
  return `<table class="goals"><caption>${asText(policy)}</caption>
<tr><th>Goal</th><th>Result</th><th>No retry</th><th></th></tr>${lines.join('')}</table>`;
}

function policyTable(rows: readonly Row[]): string {
  const lines = cellsOf(rows).map((cells, line) => {
    const tag = line ? 'td' : 'th';
    const own = rows[line - 1]?.isOnTrial ? ' class="own"' : '';
    return `<tr${own}>${cells.map((cell) => `<${tag}>${asText(cell)}</${tag}>`).join('')}</tr>`;
  });
  return `<div class="wide"><table class="policies">${lines.join('')}</table></div>`;
}

function section({ scenario, description, rows, goals }: Comparison, index: number): string {
  const baseline = rows.find(({ isBaseline }) => isBaseline);
  const goalTables = rows.filter(({ isOnTrial }) => isOnTrial).map((row) => goalTable(row, baseline));
  const areGoalsLeftOut = goals && baseline?.result?.missed === null;
  return `<section id="scenario-${index}"><h2>${asText(description)} <code>${asText(scenario)}</code></h2>
${goalTables.join('\n')}
${areGoalsLeftOut ? `<p class="note">The scenario's own goals are left out, since its numbers were changed.</p>` : ''}
<div class="charts"></div>
${policyTable(rows)}</section>`;
}

/** One file that needs no network. */
export function reportOf(
  comparisons: readonly Comparison[],
  ownPolicies: readonly NamedPolicy[],
  seed: number,
): string {
  const data = JSON.stringify(comparisons, (_, value) =>
    typeof value === 'number' && Number.isFinite(value) ? Number(value.toPrecision(6)) : value,
  );
  const advice = adviceOf(comparisons).map(
    ({ ship, text }) => `<span class="advice ${ship ? 'ship' : 'hold'}">${asText(text)}</span>`,
  );
  return `<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>secondwind simulation</title><link rel="icon" href="data:,"><style>${pagePart('style.css')}</style></head>
<body><h1>${advice.join('\n')}</h1>
<p class="note">Simulated on secondwind's real engine in virtual time, with seed ${seed}. Any option that is not shown here has its default.</p>
${ownPolicies.map(optionsOf).join('\n')}
<dl>${comparisons.map(summary).join('\n')}</dl>
<details class="note"><summary>What the measures and goals mean</summary>
<p>${asText(LEGEND.join(' '))}</p><p>${asText(HARM_RULES)}</p>
<p>In the charts, success and latency belong to the time at which a call began, or in a batch ended.</p></details>
${comparisons.map(section).join('\n')}
<script type="application/json" id="data">${data.replaceAll('<', '\\u003c')}</script>
<script>${pagePart('main.js')}</script></body></html>
`;
}
