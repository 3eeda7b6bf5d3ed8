import { type Attributes, type MeterProvider, metrics, trace } from '@opentelemetry/api';
import type { Fields, PolicyEvent } from '../../extend/client.js';
import { fail, isObject, withOptions } from '../../extend/client.js';
import type { IdempotencyEvent } from '../../extend/index.js';
import { type Instruments, instrumentsOf, labelOf, POLICY, watchState } from './instruments.js';
import { isOrigin } from './labels.js';

/** Options of `telemetry`. */
export interface TelemetryOptions {
  /** Default: the global one, even if it is registered later. */
  meterProvider?: MeterProvider;
}

/** A status, a code or a class name, and never a message. */
function errorType(error: unknown, status: number | undefined): string {
  const { code, cause, name } = (error ?? {}) as Fields;
  return `${status ?? code ?? cause?.code ?? name ?? '_OTHER'}`;
}

function recordKeyedCall(event: IdempotencyEvent, { keyedCalls }: Instruments): void {
  const labels = {
    'secondwind.event': event.type,
    ...(event.type === 'refused' && { 'secondwind.reason': event.code }),
  };
  keyedCalls.add(1, labels);
  trace.getActiveSpan()?.addEvent('secondwind.idempotency', labels);
}

/** Makes an `onEvent` that records metrics, and events on the caller's span. One can serve every policy and middleware. */
export function telemetry(options?: TelemetryOptions): (event: PolicyEvent | IdempotencyEvent) => void {
  if (isObject(options) && options.type) fail('pass telemetry(), with its parentheses');
  const rules = { meterProvider: (value: unknown) => !(value as MeterProvider | null)?.getMeter && 'a MeterProvider' };
  const { meterProvider } = withOptions<TelemetryOptions>({}, options, rules);
  const httpLabels = new Set<string>();

  return (event) => {
    const instruments = instrumentsOf(meterProvider ?? metrics.getMeterProvider());
    if (!('policy' in event)) return recordKeyedCall(event, instruments);
    const { attempts, failures, hedges, giveUps, duration } = instruments;
    const label = labelOf(event.policy);
    const labels = { [POLICY]: label };
    const addToSpan = (attributes: Attributes): unknown =>
      trace
        .getActiveSpan()
        ?.addEvent(`secondwind.${event.type.replace('-', '_')}`, { [POLICY]: event.policy, ...attributes });

    switch (event.type) {
      case 'created':
        if (event.protocol === 'http') httpLabels.add(label);
        return watchState(label, event.stats);
      case 'attempt':
        attempts.add(1, labels);
        if (event.attempt > 1 && (isOrigin(event.policy) || httpLabels.has(label)))
          trace.getActiveSpan()?.setAttribute('http.request.resend_count', event.attempt - 1);
        return;
      case 'failure':
        failures.add(1, { [POLICY]: label, 'secondwind.kind': event.kind });
        addToSpan({ 'secondwind.attempt': event.attempt, 'error.type': errorType(event.error, event.status) });
        return;
      case 'retry':
        addToSpan({ 'secondwind.attempt': event.attempt, 'secondwind.delay_ms': event.delayMs });
        return;
      case 'hedge':
        hedges.add(1, labels);
        addToSpan({ 'secondwind.attempt': event.attempt });
        return;
      case 'success':
        return duration.record(event.durationMs / 1000, { [POLICY]: label, 'secondwind.outcome': 'success' });
      case 'give-up':
        duration.record(event.durationMs / 1000, { [POLICY]: label, 'secondwind.outcome': 'give-up' });
        giveUps.add(1, { [POLICY]: label, 'secondwind.reason': event.reason });
        addToSpan({ 'secondwind.reason': event.reason, 'secondwind.may_have_applied': event.mayHaveApplied });
    }
  };
}
