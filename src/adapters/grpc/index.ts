import type { InterceptingCall, Interceptor, InterceptorOptions } from '@grpc/grpc-js';
import {
  aString,
  createClient,
  fail,
  listOf,
  type PolicyControls,
  type PolicyOptions,
  type RunOptions,
  wallTime,
} from '../../extend/client.js';
import { OuterCall, type PrepareCall } from './outer-call.js';
import { UnaryTransport } from './unary-transport.js';

/** Options of `retryInterceptor`. Hooks see response messages as values. */
// biome-ignore lint/suspicious/noExplicitAny: the hooks see the messages of every method
export interface GrpcRetryOptions extends Omit<PolicyOptions<any>, 'targets' | 'prefer'> {
  /** Methods that are safe to repeat: `'GetUser'`, `'/shop.Users/GetUser'`, `'/shop.Users/*'` or `'*'`. Default none. */
  idempotentMethods?: readonly string[];
}

/** Options of one call, given as `retry` among its call options. */
// biome-ignore lint/suspicious/noExplicitAny: as above
export type GrpcCallOptions = RunOptions<any>;

/** A client interceptor, with the state that its calls share. */
export type RetryInterceptor = Interceptor & PolicyControls;

const PROPAGATE_DEADLINE = 1;

function timeToDeadline({
  deadline = Infinity,
  parent,
  propagate_flags: flags = PROPAGATE_DEADLINE,
}: InterceptorOptions): number {
  if (Number.isNaN(+deadline)) fail('deadline must be a Date or a number');
  const inherited = (flags & PROPAGATE_DEADLINE && parent?.getDeadline()) || Infinity;
  return Math.max(0, Math.min(+deadline, +inherited) - wallTime());
}

/** Makes a client interceptor that retries unary calls. Keep one for each service. Streams pass through. */
export function retryInterceptor(options?: GrpcRetryOptions): RetryInterceptor {
  const rules = {
    idempotentMethods: listOf(aString),
    targets: () => 'left to the channel, which balances the load',
  };
  const client = createClient(options, { rules, protocol: 'grpc' });
  const declared = new Set(options?.idempotentMethods?.map((name) => name.trim().replace(/^\//, '')));

  const prepareCall: PrepareCall = (request) => {
    const { path, originalName } = request.options.method_definition as { path: string; originalName?: string };
    const [, service, method] = path.split('/');
    const isDeclared = [`${service}/${method}`, `${service}/*`, method, originalName, '*'].some((name) =>
      declared.has(name as string),
    );
    const own = client.settingsFor((request.options as { retry?: object }).retry);
    const deadlineMs = timeToDeadline(request.options);
    const settings = deadlineMs < own.deadlineMs ? { ...own, deadlineMs } : own;
    const transport = new UnaryTransport(request, settings, isDeclared);
    return { transport, run: () => client.run(transport, settings) };
  };

  const intercept: Interceptor = (callOptions, nextCall) => {
    const { requestStream, responseStream } = callOptions.method_definition;
    const isStream = requestStream || responseStream;
    return (isStream ? nextCall(callOptions) : new OuterCall(callOptions, nextCall, prepareCall)) as InterceptingCall;
  };
  const { controls } = client;
  return Object.defineProperty(Object.assign(intercept, controls), 'state', { get: () => controls.state });
}
