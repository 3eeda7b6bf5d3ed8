import type { ScaleOptions } from '@observablehq/plot';
import type { Moment } from '../../sim/timeline.js';
import { write } from '../columns.js';
import type { Comparison } from '../compare.js';

/** What one chart shows. */
export interface Panel {
  readonly title: string;
  readonly field: 'requestsPerSecond' | 'success' | 'successes' | 'p99Ms';
  /** The scale for the values that are shown, and not for those of hidden policies, which could flatten them. */
  scale(values: readonly number[]): ScaleOptions;
  /** A moment's values, in words. */
  read(moment: Moment): string;
}

const whole = (value: number): string => value.toLocaleString('en-US', { maximumFractionDigits: value < 10 ? 1 : 0 });

const fromZero: Panel['scale'] = (values) => ({
  domain: [0, Math.max(0, ...values) || 1],
  nice: 4,
  ticks: 4,
  tickFormat: (value: number) => value.toLocaleString('en-US', { notation: 'compact' }),
});

const requests: Panel = {
  title: 'Requests a second at the server',
  field: 'requestsPerSecond',
  scale: fromZero,
  read: (moment) => `${whole(moment.requestsPerSecond)} requests/s for ${whole(moment.callsPerSecond)} calls/s`,
};

const success: Panel = {
  title: 'Calls that succeed',
  field: 'success',
  scale: () => ({ domain: [0, 1], ticks: [0, 0.25, 0.5, 0.75, 1], tickFormat: '.0%' }),
  read: (moment) => write('success', moment.success),
};

const progress: Panel = {
  title: 'Successes so far',
  field: 'successes',
  scale: fromZero,
  read: (moment) => whole(moment.successes),
};

const latency: Panel = {
  title: 'How long callers wait (p99, log scale)',
  field: 'p99Ms',
  scale(values) {
    // A refusal takes no time, which a log scale cannot show, so it is drawn at 1 ms.
    const powers = values.length ? values.map((ms) => Math.log10(Math.max(1, ms))) : [0];
    const lowest = Math.floor(Math.min(...powers));
    const highest = Math.max(lowest + 1, Math.ceil(Math.max(...powers)));
    const ticks = Array.from({ length: highest - lowest + 1 }, (_, step) => 10 ** (lowest + step));
    const tickFormat = (ms: number): string => write('p99Ms', ms);
    return { type: 'log', domain: [10 ** lowest, 10 ** highest], clamp: true, ticks, tickFormat };
  },
  read: (moment) => `p99 ${write('p99Ms', moment.p99Ms)}, median ${write('p50Ms', moment.p50Ms)}`,
};

export const panelsFor = ({ load }: Comparison): Panel[] => [requests, 'calls' in load ? progress : success, latency];
