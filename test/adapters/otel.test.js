import { context, metrics, trace } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import {
  AggregationTemporality,
  InMemoryMetricExporter,
  MeterProvider,
  PeriodicExportingMetricReader,
} from '@opentelemetry/sdk-metrics';
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-base';
import { createFetch, createPolicy } from 'secondwind';
import { createIdempotency, memoryStore } from 'secondwind/idempotency';
import { telemetry } from 'secondwind/otel';
import { expect, onTestFinished, test } from 'vitest';
import { collectGarbage, down, rejection, times, virtual } from '../support/helpers.js';
import { serve } from '../support/server.js';

/** `read` gives each series as "name labels". */
function sdk() {
  const exporter = new InMemoryMetricExporter(AggregationTemporality.DELTA);
  const meterProvider = new MeterProvider({ readers: [new PeriodicExportingMetricReader({ exporter })] });
  onTestFinished(() => meterProvider.shutdown());
  async function read() {
    await meterProvider.forceFlush();
    const series = exporter
      .getMetrics()
      .at(-1)
      .scopeMetrics[0].metrics.flatMap(({ descriptor, dataPoints }) =>
        dataPoints.map(({ attributes, value }) => [
          [descriptor.name, ...Object.values(attributes)].join(' '),
          value.sum ?? value,
        ]),
      );
    return Object.fromEntries(series);
  }
  return { meterProvider, read };
}

test('metrics reach the SDK, even one that is registered later', async () => {
  const { clock, options } = virtual({ name: 'db', onEvent: telemetry(), hedge: { delayMs: 100 }, jitter: 'none' });
  const policy = createPolicy(options);
  const { meterProvider, read } = sdk();
  metrics.setGlobalMeterProvider(meterProvider);
  onTestFinished(() => metrics.disable());
  await clock.run(policy.run(({ attempt }) => clock.sleep(attempt > 1 ? 150 : 900)));
  await clock.run(rejection(policy.run(down)));
  await collectGarbage();
  policy.isolate();
  expect(await read()).toEqual({
    'secondwind.attempts db': 6,
    'secondwind.failures db transient': 4,
    'secondwind.hedges db': 1,
    'secondwind.give_ups db attempts': 1,
    'secondwind.call.duration db success': 0.25,
    'secondwind.call.duration db give-up': 3.5,
    'secondwind.tokens db': 7,
    'secondwind.circuits db closed': 0,
    'secondwind.circuits db half-open': 0,
    'secondwind.circuits db open': 1,
  });
});

test("span events and the resend count go on the caller's span", async () => {
  const exporter = new InMemorySpanExporter();
  const tracer = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).getTracer('test');
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  onTestFinished(() => context.disable());
  const { url } = await serve(503, 'drop', 404, 200);
  const fetch = createFetch({ name: 'api', onEvent: telemetry(), baseDelayMs: 1 });
  for (const name of ['retried', 'plain']) {
    const span = tracer.startSpan(name);
    await context.with(trace.setSpan(context.active(), span), () => fetch(`${url}/SECRET`));
    span.end();
  }
  const [retried, plain] = exporter.getFinishedSpans();
  expect([retried.attributes, plain.attributes, plain.events]).toEqual([{ 'http.request.resend_count': 2 }, {}, []]);
  expect(retried.events.map(({ name, attributes }) => attributes['error.type'] ?? name)).toEqual([
    '503',
    'secondwind.retry',
    'UND_ERR_SOCKET',
    'secondwind.retry',
    '404',
    'secondwind.give_up',
  ]);
  expect(JSON.stringify(retried.events)).not.toContain('SECRET');
});

test('labels stay few, however many origins there are', async () => {
  const { meterProvider, read } = sdk();
  const onEvent = telemetry({ meterProvider });
  const fetch = createFetch({ onEvent, fetch: async () => new Response() });
  await Promise.all(times(2000, (index) => fetch(`http://127.0.0.1:${index + 1000}/`)));
  await createPolicy({ name: 'late', onEvent }).run(() => 1);
  const attempts = Object.entries(await read()).filter(([series]) => series.startsWith('secondwind.attempts'));
  expect([attempts.length, ...attempts.slice(-2).map(([, count]) => count)]).toEqual([22, 1980, 1]);
  fetch.reset();
});

test("idempotency's events are counted, without their keys", async () => {
  const { meterProvider, read } = sdk();
  const { run } = createIdempotency({ store: memoryStore(), onEvent: telemetry({ meterProvider }) });
  for (const payload of [1, 1, 1, 2]) await run({ key: 'k', scope: 's', payload }, () => 1).catch(() => {});
  expect(await read()).toMatchObject({
    'secondwind.idempotency.events ran': 1,
    'secondwind.idempotency.events replayed': 2,
    'secondwind.idempotency.events refused payload-mismatch': 1,
  });
});
