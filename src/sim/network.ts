import { aLimit, anObject, check } from '../control/check.js';
import { endsRetries } from '../engine/ending.js';
import { explain } from '../engine/explain.js';
import type { Reply, World } from './scenario.js';

/** What a successful attempt resolves with. */
export const SUCCESS = { ok: true, status: 200 } as const;

/** A server's failure. It has no stack, which would cost more than the rest of the attempt. */
export const SIMULATED_ERROR: Error = Object.create(Error.prototype);

function errorFor({ status, headers, code }: Reply): Error {
  const error = Object.create(SIMULATED_ERROR);
  error.message = code ?? `HTTP ${status}`;
  error.status = status;
  error.headers = headers;
  error.code = code;
  return error;
}

/** Settles as the client sees the reply, once its latency has passed. */
export function deliver({ clock, random }: World, reply: Reply = {}): Promise<unknown> {
  check('a reply', reply, anObject);
  const { latencyMs = 10 + 20 * random(), status = 200, code } = reply;
  check("a reply's latencyMs", latencyMs, aLimit);
  return new Promise((resolve, reject) => {
    const settle = status >= 400 || code ? () => reject(errorFor(reply)) : () => resolve(SUCCESS);
    if (latencyMs < Infinity) clock.setTimer(settle, latencyMs);
  });
}

/** A service in a chain passes on no error object: only a 503, which `retryContext` may mark. */
export function relay(world: World, inner: Promise<unknown>, hasRetryContext: boolean): Promise<unknown> {
  return inner.catch((error) => {
    const ending = hasRetryContext && explain(error);
    const headers = ending && endsRetries(ending, false) ? { 'x-should-retry': 'false' } : undefined;
    return deliver(world, { status: 503, headers, latencyMs: 1 });
  });
}
