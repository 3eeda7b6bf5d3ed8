import { aFunction, aLimit, check, fail, oneOf } from '../control/check.js';
import { explain } from '../engine/explain.js';
import { endsRetries } from '../engine/explanation.js';
import { sleepOn } from '../testing/virtual-clock.js';
import type { Plan, Reply, Server, World } from './scenario.js';

/** What a successful attempt resolves with. */
export const SUCCESS = { ok: true, status: 200 } as const;

/** A server's failure. It has no stack, which would cost more than the rest of the attempt. */
export const SIMULATED_ERROR: Error = Object.create(Error.prototype);

const aReplyField = oneOf('latencyMs', 'status', 'headers', 'code');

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
  check('a reply', reply, (value) => value?.constructor !== Object && 'a plain object, or undefined');
  for (const name in reply) check(`a reply's field ${name}`, name, aReplyField);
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

/**
 * Makes the plan's server. One that awaits anything real would resume at an arbitrary virtual time and give made-up
 * figures, so it may resume only at a moment when a request or a timer of its own has come.
 */
export function startServer(plan: Plan, { clock, random }: World): Server {
  let activeAt = 0;
  const setTimer: World['clock']['setTimer'] = (callback, ms) =>
    clock.setTimer(() => {
      activeAt = clock.now();
      callback();
    }, ms);
  const sleep: World['clock']['sleep'] = (ms, signal) => sleepOn({ setTimer }, ms, signal);
  const server = plan.server({ clock: { now: clock.now, setTimer, sleep }, random });
  check('what plan.server returns', server, aFunction);
  function onTime(reply: Reply | undefined): Reply | undefined {
    if (clock.now() !== activeAt) fail('the server has awaited something real: use clock.sleep');
    return reply;
  }
  return (request) => {
    activeAt = request.now;
    const reply = server(request);
    return reply instanceof Promise ? reply.then(onTime) : reply;
  };
}
