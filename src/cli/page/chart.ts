import * as Plot from '@observablehq/plot';
import type { Moment } from '../../sim/timeline.js';
import { write } from '../columns.js';
import type { Comparison } from '../compare.js';
import { element } from './elements.js';
import type { Panel } from './panels.js';
import { type Series, swatchOf } from './series.js';

const HEIGHT = 220;
const MARGIN_TOP = 18;
const MARGIN_BOTTOM = 36;
const OPEN_BAR_HEIGHT = 6;

const seconds = (ms: number): number => ms / 1000;
const middle = ({ fromMs, toMs }: Moment): number => seconds(fromMs + toMs) / 2;
const SPAN = { x1: ({ fromMs }: Moment) => seconds(fromMs), x2: ({ toMs }: Moment) => seconds(toMs) };

/** Neighbours are joined, since seams would show between them. */
function openSpans(moments: readonly Moment[]): Moment[] {
  const spans: Moment[] = [];
  for (const moment of moments) {
    const last = spans.at(-1);
    const continues = last?.toMs === moment.fromMs && last.open === moment.open;
    if (continues) spans[spans.length - 1] = { ...last, toMs: moment.toMs };
    else if (moment.open) spans.push(moment);
  }
  return spans;
}

function lineOf({ moments, colour, isOnTrial, isBaseline }: Series, { field }: Panel): Plot.Markish {
  const position = { x: middle, y: (moment: Moment) => (field === 'p99Ms' && moment.p99Ms === 0 ? 1 : moment[field]) };
  const hasValue = (index: number): boolean => typeof moments[index]?.[field] === 'number';
  // A value with none on either side would make no line.
  const lonely = moments.filter((_, index) => hasValue(index) && !hasValue(index - 1) && !hasValue(index + 1));
  const style = {
    stroke: colour,
    strokeWidth: isOnTrial ? 2.25 : 1.5,
    strokeDasharray: isBaseline ? '4 3' : undefined,
  };
  return [Plot.line(moments, { ...position, ...style }), Plot.dot(lonely, { ...position, fill: colour, r: 2.5 })];
}

function readingsAt(atSeconds: number, lines: readonly Series[], { field, read }: Panel): HTMLElement[] {
  const readings = lines.map((series) => {
    const moment = series.moments.find(({ toMs }) => atSeconds < seconds(toMs));
    const value = moment && moment[field] !== null ? read(moment) : 'no calls';
    const breaker = moment?.open ? `; ${write('success', moment.open)} of breakers open` : '';
    return element('div', '', swatchOf(series), `${series.policy}: `, element('b', '', value), breaker);
  });
  return [element('div', '', `At ${Number(atSeconds.toFixed(2))} s`), ...readings];
}

/** One chart, and the readout that follows the pointer over it. The bar along its top shows the breakers of `watched`. */
export function chartOf(
  { fault, description }: Comparison,
  panel: Panel,
  shown: readonly Series[],
  watched: Series | undefined,
  width: number,
): Element[] {
  const active = shown.flatMap(({ moments }) => moments).filter((at) => at.requestsPerSecond || at.success !== null);
  const endMs = Math.max(1, ...active.map(({ toMs }) => toMs));
  const untilEnd = (moments: readonly Moment[]): Moment[] => moments.filter(({ toMs }) => toMs <= endMs);
  const lines = shown.map((series) => ({ ...series, moments: untilEnd(series.moments) }));
  const moments = lines.flatMap((series) => series.moments);
  // JSON has turned an endless fault's end into null.
  const faults = fault && fault.fromMs < endMs ? [{ ...fault, toMs: Math.min(fault.toMs ?? endMs, endMs) }] : [];

  const chart = Plot.plot({
    ariaLabel: `${panel.title}: ${description}`,
    width,
    height: HEIGHT,
    marginTop: MARGIN_TOP,
    marginBottom: MARGIN_BOTTOM,
    marginLeft: 54,
    marginRight: 16,
    style: { fontSize: '12px' },
    x: { domain: [0, seconds(endMs)], ticks: 5, label: 'seconds', labelAnchor: 'center', labelArrow: 'none' },
    y: { grid: true, label: null, ...panel.scale(moments.flatMap((moment) => moment[panel.field] ?? [])) },
    opacity: { type: 'identity' },
    marks: [
      Plot.rect(faults, { ...SPAN, fill: 'var(--fault)' }),
      Plot.rect(openSpans(untilEnd(watched?.moments ?? [])), {
        ...SPAN,
        fill: 'var(--open)',
        fillOpacity: 'open',
        shapeRendering: 'crispEdges',
        insetBottom: HEIGHT - MARGIN_TOP - MARGIN_BOTTOM - OPEN_BAR_HEIGHT,
        dy: -2 * OPEN_BAR_HEIGHT,
      }),
      // The first line is drawn last, so that it lies on top.
      lines.toReversed().map((series) => lineOf(series, panel)),
      Plot.ruleX(moments, Plot.pointerX({ x: middle, maxRadius: width })),
    ],
  });

  const readout = element('div', 'readout');
  chart.addEventListener('input', () => {
    readout.replaceChildren(...(chart.value ? readingsAt(middle(chart.value), shown, panel) : []));
  });
  return [chart, readout];
}
