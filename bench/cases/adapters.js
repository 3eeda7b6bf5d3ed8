// Each host sends to a stub that answers at once, since a socket's cost would drown what is measured.
const load = (entry) => import(`../../dist/esm/${entry}.js`);
const ignore = () => {};
const work = async () => 1;

/** Dispatches as undici's own callers do, and is answered as by a connection: head, body and end in one go. */
function dispatching(interceptor, method) {
  const chunk = Buffer.from('{"id":1}');
  const stub = (_, handler) => {
    const controller = { aborted: false, paused: false, abort: ignore, pause: ignore, resume: ignore };
    handler.onRequestStart(controller, undefined);
    queueMicrotask(() => {
      handler.onResponseStart(controller, 200, { 'content-type': 'application/json', 'content-length': '8' }, 'OK');
      handler.onResponseData(controller, chunk);
      handler.onResponseEnd(controller, {});
    });
    return true;
  };
  const dispatch = interceptor(stub);
  const body = method === 'POST' ? '{"amount":100}' : undefined;
  return () =>
    new Promise((onResponseEnd, reject) => {
      const handler = {
        onRequestStart: ignore,
        onResponseStart: ignore,
        onResponseData: ignore,
        onResponseEnd,
        onResponseError: (_, error) => reject(error),
      };
      dispatch(
        { origin: 'http://127.0.0.1', path: '/items/1', method, headers: { accept: 'application/json' }, body },
        handler,
      );
    });
}

async function axiosWith(attach, method) {
  const { default: axios } = await import('../../node_modules/axios/index.js');
  async function adapter(config) {
    // As axios's own adapters do.
    config.signal?.addEventListener('abort', ignore);
    return { status: 200, headers: {}, data: '', config };
  }
  const instance = axios.create({ baseURL: 'http://127.0.0.1', adapter });
  await attach?.(instance);
  return () => instance({ method, url: '/items/1', data: method === 'POST' ? { amount: 100 } : undefined });
}

async function unary(intercept) {
  const { Metadata } = await import('@grpc/grpc-js');
  function nextCall() {
    let listener;
    const start = (_, given) => {
      listener = given;
    };
    const halfClose = () =>
      process.nextTick(() => {
        listener.onReceiveMessage('answer');
        listener.onReceiveStatus({ code: 0, details: 'OK', metadata: new Metadata() });
      });
    return { start, sendMessageWithContext: ignore, halfClose };
  }
  return () =>
    new Promise((onReceiveStatus) => {
      const call = intercept({ method_definition: { path: '/shop.Orders/Get', requestSerialize: String } }, nextCall);
      call.start(new Metadata(), { onReceiveMessage: ignore, onReceiveStatus });
      call.sendMessageWithContext({}, 'ask');
      call.halfClose();
    });
}

export const cases = {
  bare: () => work,
  dispatch: ({ method }) => dispatching((next) => next, method),
  interceptor: async ({ method }) => dispatching((await load('adapters/undici/index')).retryInterceptor(), method),
  "undici's `interceptors.retry`": async ({ method }) =>
    dispatching((await import('undici')).interceptors.retry(), method),
  axios: ({ method }) => axiosWith(undefined, method),
  attached: ({ method }) =>
    axiosWith(async (instance) => (await load('adapters/axios/index')).attachRetry(instance), method),
  'axios-retry': ({ method }) => axiosWith(async (instance) => (await import('axios-retry')).default(instance), method),
  channel: () => unary((_, nextCall) => nextCall()),
  grpc: async () => unary((await load('adapters/grpc/index')).retryInterceptor({ idempotentMethods: ['Get'] })),
  async job() {
    const processor = (await load('adapters/bullmq')).withRetries(work);
    return () => processor({ opts: {}, attemptsMade: 0, timestamp: 0, queueName: 'jobs' });
  },
  async telemetry() {
    const { MeterProvider, MetricReader } = await import('@opentelemetry/sdk-metrics');
    const meterProvider = new MeterProvider({ readers: [new MetricReader()] });
    const onEvent = (await load('adapters/otel/index')).telemetry({ meterProvider });
    const { run } = (await load('index')).createPolicy({ name: 'db', onEvent });
    return () => run(work);
  },
  async virtualClock() {
    const clock = (await load('testing/index')).virtualClock();
    return () => clock.advance(1, clock.setTimer(ignore, 1));
  },
  async '@sinonjs/fake-timers'() {
    const clock = (await import('@sinonjs/fake-timers')).createClock();
    return () => clock.tickAsync(1, clock.setTimeout(ignore, 1));
  },
};

export const rows = [
  ...['GET', 'POST'].flatMap((method) => [
    {
      title: `undici, ${method}`,
      method,
      bare: 'dispatch',
      ours: 'interceptor',
      peers: ["undici's `interceptors.retry`"],
    },
    { title: `axios, ${method}`, method, bare: 'axios', ours: 'attached', peers: ['axios-retry'], warmUpMs: 1500 },
  ]),
  { title: 'gRPC, a unary call', bare: 'channel', ours: 'grpc' },
  { title: 'BullMQ, a job that succeeds', bare: 'bare', ours: 'job' },
  { title: '`policy.run` with `telemetry()` and the SDK', bare: 'bare', ours: 'telemetry' },
  {
    title: '`virtualClock`, one timer',
    bare: 'bare',
    ours: 'virtualClock',
    peers: ['@sinonjs/fake-timers'],
    inFlight: 1,
    batchSize: 100,
  },
];
