// Runs in the report's page. The build bundles it with Observable Plot.
import type { Comparison } from '../compare.js';
import { chartOf } from './chart.js';
import { element } from './elements.js';
import { panelsFor } from './panels.js';
import { type Series, seriesOf, swatchOf } from './series.js';

function choiceOf(series: Series): { series: Series; box: HTMLInputElement; label: HTMLElement } {
  const box = element('input', '');
  box.type = 'checkbox';
  box.checked = series.isOnTrial || series.isBaseline;
  return { series, box, label: element('label', '', box, swatchOf(series), series.policy) };
}

const keyOf = (kind: string, meaning: string): HTMLElement =>
  element('span', '', element('i', `swatch ${kind}`), meaning);

/** Fills the holder with a legend, whose boxes choose the lines, and the charts. */
function showCharts(holder: Element, comparison: Comparison): void {
  const choices = seriesOf(comparison.rows).map(choiceOf);
  const watched = choices.find(({ series }) => series.isOnTrial)?.series;
  const legend = element('p', 'legend', ...choices.map(({ label }) => label));
  const key = element('p', 'legend');
  if (comparison.fault) key.append(keyOf('fault', 'the fault'));
  if (watched?.moments.some(({ open }) => open)) key.append(keyOf('open', `breaker open (${watched.policy})`));
  const figures = panelsFor(comparison).map((panel) => ({ panel, figure: element('figure', '') }));
  holder.append(legend, key, element('div', 'panels', ...figures.map(({ figure }) => figure)));

  let drawnWidth = 0;
  function draw(): void {
    drawnWidth = holder.clientWidth;
    const shown = choices.filter(({ box }) => box.checked).map(({ series }) => series);
    for (const { panel, figure } of figures) {
      const chart = chartOf(comparison, panel, shown, watched, figure.clientWidth);
      figure.replaceChildren(element('figcaption', '', panel.title), ...chart);
    }
  }
  draw();
  legend.addEventListener('change', draw);
  // A phone also reports a resize when its address bar slides away, which changes no chart.
  addEventListener('resize', () => {
    if (holder.clientWidth !== drawnWidth) draw();
  });
}

const comparisons: Comparison[] = JSON.parse(document.getElementById('data')?.textContent ?? '[]');
for (const [index, holder] of document.querySelectorAll('.charts').entries()) {
  showCharts(holder, comparisons[index] as Comparison);
}
