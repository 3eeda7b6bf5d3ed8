import type { BatchObservableResult, Counter, Histogram, MeterProvider } from '@opentelemetry/api';
import type { PolicyStats } from '../../extend/client.js';
import { policyLabels } from './labels.js';

export const POLICY = 'secondwind.policy';
const STATES = ['closed', 'half-open', 'open'] as const;
/** OpenTelemetry's buckets for an HTTP call, and beyond them those that a retried one reaches. */
const SECONDS = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60];

type Source = WeakRef<() => PolicyStats>;

/** The policies whose state the gauges read, each with its label. They are held weakly, since a policy has no `close`. */
const sources = new Map<Source, string>();
const forgetWhenCollected = new FinalizationRegistry<Source>((source) => sources.delete(source));

export const labelOf = policyLabels();

export function watchState(label: string, stats: () => PolicyStats): void {
  const source = new WeakRef(stats);
  sources.set(source, label);
  forgetWhenCollected.register(stats, source);
}

export interface Instruments extends Record<'attempts' | 'failures' | 'hedges' | 'giveUps' | 'keyedCalls', Counter> {
  readonly duration: Histogram;
}

const made = new WeakMap<MeterProvider, Instruments>();

export function instrumentsOf(provider: MeterProvider): Instruments {
  let instruments = made.get(provider);
  if (!instruments) {
    instruments = createInstruments(provider);
    made.set(provider, instruments);
  }
  return instruments;
}

function createInstruments(provider: MeterProvider): Instruments {
  const meter = provider.getMeter('secondwind');
  const counter = (name: string, description: string): Counter =>
    meter.createCounter(`secondwind.${name}`, { description });
  const circuits = meter.createObservableGauge('secondwind.circuits', { description: 'Circuits in each state' });
  const tokens = meter.createObservableGauge('secondwind.tokens', {
    description: 'Retries on hand in the emptiest budget',
  });

  function observeState(observer: BatchObservableResult): void {
    const byLabel = new Map<string, PolicyStats[]>();
    for (const [source, label] of sources) {
      const stats = source.deref()?.();
      if (stats && !byLabel.get(label)?.push(stats)) byLabel.set(label, [stats]);
    }
    for (const [label, all] of byLabel) {
      const states = all.flatMap(({ targets, state }) => targets?.map((target) => target.state) ?? state);
      for (const state of STATES) {
        const count = states.filter((own) => own === state).length;
        observer.observe(circuits, count, { [POLICY]: label, 'secondwind.state': state });
      }
      const fewest = all.reduce((least, stats) => Math.min(least, stats.tokens ?? Infinity), Infinity);
      if (fewest < Infinity) observer.observe(tokens, fewest, { [POLICY]: label });
    }
  }

  meter.addBatchObservableCallback(observeState, [circuits, tokens]);
  return {
    attempts: counter('attempts', 'Attempts started'),
    failures: counter('failures', 'Attempts that failed'),
    hedges: counter('hedges', 'Copies sent of a slow attempt'),
    giveUps: counter('give_ups', 'Calls that ended without success'),
    keyedCalls: counter('idempotency.events', 'Keyed calls that ran, were replayed or refused, and what went wrong'),
    duration: meter.createHistogram('secondwind.call.duration', {
      description: 'The time of a whole call, waits included',
      unit: 's',
      advice: { explicitBucketBoundaries: SECONDS },
    }),
  };
}
