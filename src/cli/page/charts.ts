// Runs in the report's page. The build bundles it with Observable Plot.
import * as Plot from '@observablehq/plot';
import type { Moment } from '../../sim/timeline.js';
import type { Comparison } from '../compare.js';

type Field = 'requestsPerSecond' | 'callsPerSecond' | 'success' | 'successes' | 'p50Ms' | 'p99Ms';
type Point = Moment & { policy: string; isOwn: boolean };

const panelsFor = (
  load: Comparison['load'],
): { title: string; main: Field; reference?: Field; y: Plot.ScaleOptions }[] => [
  { title: 'Requests a second', main: 'requestsPerSecond', reference: 'callsPerSecond', y: { zero: true } },
  'calls' in load
    ? { title: 'Successes so far', main: 'successes', y: { domain: [0, load.calls], ticks: 2 } }
    : { title: 'Calls that succeed', main: 'success', y: { domain: [0, 1], tickFormat: '.0%', ticks: [0, 0.5, 1] } },
  {
    title: 'Latency',
    main: 'p99Ms',
    reference: 'p50Ms',
    y: {
      type: 'log',
      domain: [1, 60_000],
      clamp: true,
      ticks: [1, 10, 100, 1000, 10_000],
      tickFormat: (ms: number) => (ms < 1000 ? `${ms} ms` : `${ms / 1000} s`),
    },
  },
];

const seconds = (ms: number): number => ms / 1000;
const middle = ({ fromMs, toMs }: Moment): number => seconds(fromMs + toMs) / 2;

/** Neighbours are joined, since seams would show between them. */
function openSpans(points: readonly Point[]): Point[] {
  const spans: Point[] = [];
  for (const point of points) {
    const last = spans.at(-1);
    const continues = last?.policy === point.policy && last.toMs === point.fromMs && last.open === point.open;
    if (continues) spans[spans.length - 1] = { ...last, toMs: point.toMs };
    else if (point.open) spans.push(point);
  }
  return spans;
}

function chartsOf({ rows, load, fault, description }: Comparison, width: number): Element[] {
  const points = rows.flatMap(({ policy, isOwn, result }) =>
    (result?.timeline ?? []).map((moment): Point => ({ ...moment, policy, isOwn })),
  );
  const policies = rows.filter(({ result }) => result).map(({ policy }) => policy);
  const endMs = Math.max(
    ...points.filter((point) => point.requestsPerSecond || point.success !== null).map(({ toMs }) => toMs),
  );
  const shown = points.filter(({ toMs }) => toMs <= endMs);
  // JSON has turned an endless fault's end into null.
  const faults = fault && fault.fromMs < endMs ? [{ ...fault, toMs: Math.min(fault.toMs ?? endMs, endMs) }] : [];
  const span = { x1: ({ fromMs }: Moment) => seconds(fromMs), x2: ({ toMs }: Moment) => seconds(toMs) };
  const stroke = ({ isOwn }: Point): string => (isOwn ? 'var(--own)' : 'var(--line)');

  return panelsFor(load).map(({ title, main, reference, y }, panel, panels) => {
    // Where calls begin at one instant, there are points but no line.
    const lonely = shown.filter(
      (point, index) =>
        point[main] !== null &&
        [shown[index - 1], shown[index + 1]].every((next) => next?.policy !== point.policy || next[main] === null),
    );
    const line = { fx: 'policy', x: middle, z: 'policy' };
    const isLast = panel === panels.length - 1;
    return Plot.plot({
      ariaLabel: `${title}: ${description}`,
      width: Math.max(width, 150 * policies.length),
      height: panel ? (isLast ? 160 : 130) : 210,
      marginTop: panel ? 26 : 52,
      marginLeft: 56,
      marginBottom: isLast ? 36 : 28,
      style: { fontSize: '12px' },
      fx: { domain: policies, axis: null, padding: 0.1 },
      x: {
        domain: [0, seconds(endMs)],
        ticks: 3,
        label: isLast ? 'seconds' : null,
        labelAnchor: 'center',
        labelArrow: 'none',
      },
      y: { ticks: 4, grid: true, label: title, labelArrow: 'none', ...y },
      opacity: { type: 'identity' },
      marks: [
        Plot.rect(faults, { ...span, fill: 'var(--fault)' }),
        Plot.rect(openSpans(shown), {
          ...span,
          fx: 'policy',
          fill: 'var(--open)',
          fillOpacity: 'open',
          shapeRendering: 'crispEdges',
        }),
        !panel && Plot.axisFx({ anchor: 'top', label: null, tickPadding: 8, fontWeight: 600, lineWidth: 13 }),
        reference &&
          Plot.line(shown, { ...line, y: reference, strokeDasharray: '3 3', strokeOpacity: 0.6, strokeWidth: 1 }),
        Plot.line(shown, { ...line, y: main, stroke, strokeWidth: 1.75 }),
        Plot.dot(lonely, { ...line, y: main, fill: stroke }),
      ].filter(Boolean) as Plot.Markish[],
    });
  });
}

const comparisons: Comparison[] = JSON.parse(document.getElementById('data')?.textContent ?? '[]');
for (const [index, holder] of document.querySelectorAll('.charts').entries()) {
  holder.append(...chartsOf(comparisons[index] as Comparison, holder.clientWidth));
}
