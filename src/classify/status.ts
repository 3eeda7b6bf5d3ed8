import type { Classification, Fields } from './verdict.js';
import { headerReader, isQuotaSpent, serverWaitMs } from './wait-headers.js';

/** True for the `Response` of any fetch implementation. */
export const isResponse = (value: unknown): value is Response =>
  typeof (value as Fields | undefined)?.ok === 'boolean' && (value as Fields).headers?.get;

/**
 * The HTTP status that means the same as each transient gRPC one:
 * DEADLINE_EXCEEDED, RESOURCE_EXHAUSTED, ABORTED and UNAVAILABLE.
 */
const GRPC_AS_HTTP: Record<number, number> = { 4: 503, 8: 429, 10: 503, 14: 503 };

/** Judges a response, or the error of an HTTP, AWS or gRPC client, by its status and headers. */
export function classifyStatus(failure: Fields): Classification | undefined {
  const response = failure.response ?? failure.$response ?? failure;
  const status = [
    failure.status,
    failure.statusCode,
    response.status,
    response.statusCode,
    failure.$metadata?.httpStatusCode,
  ].find((code) => typeof code === 'number' && code >= 400 && code < 600);
  const isGrpc = typeof failure.code === 'number' && typeof failure.details === 'string';
  const code = status ?? (isGrpc && (GRPC_AS_HTTP[failure.code] ?? 400));
  if (!code) return;
  const header = headerReader(failure.headers ?? response.headers ?? failure.metadata ?? {});
  const retryAfterMs = serverWaitMs(header, code === 429);
  const hasWait = retryAfterMs !== undefined;
  const advice = header('x-should-retry') || header('stripe-should-retry');
  const throttled = code === 429 || (code === 403 && (hasWait || isQuotaSpent(header)));
  const isTransient =
    throttled || advice === 'true' || /408|42[15]|5(?!0[15])../.test(code) || (code === 413 && hasWait);
  const saysStop = advice === 'false' || header('x-envoy-ratelimited') || header('grpc-retry-pushback-ms')[0] === '-';
  return {
    kind: !isTransient ? 'permanent' : saysStop ? 'already-retried' : 'transient',
    mayHaveApplied: !!response.redirected || !/42[15]/.test(code),
    throttled,
    retryAfterMs,
    status,
  };
}
