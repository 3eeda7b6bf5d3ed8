import type { Context, MiddlewareHandler, Next } from 'hono';
import { fail } from '../../control/check.js';
import { ignore } from '../../engine/events.js';
import { IdempotencyError } from '../../idempotency/errors.js';
import { Gate, type Recording } from '../../idempotency/http/gate.js';
import type { IdempotentOptions } from '../../idempotency/http/options.js';
import type { Reply } from '../../idempotency/http/reply.js';
import type { IdempotencyContext } from '../../idempotency/options.js';
import { peekBody, readWhile } from './bodies.js';

declare module 'hono' {
  interface ContextVariableMap {
    /** Set by `idempotent` on a request that it covers. */
    // biome-ignore lint/suspicious/noExplicitAny: the type of `tx` depends on the store, which the context does not know
    idempotency: IdempotencyContext<any> | undefined;
  }
}

const hasNoBody = (status: number): boolean => [204, 205, 304].includes(status);

/** Hono copies the old response's headers onto a new one, unless it is cleared first. */
function setResponse(c: Context, body: unknown, status: number, headers: Headers): void {
  c.res = undefined;
  c.res = new Response(hasNoBody(status) ? null : (body as BodyInit), { status, headers });
}

/** Middleware that runs each keyed POST and PATCH once, and replays its response. Mount it after authentication. */
export function idempotent(options: IdempotentOptions<Context>): MiddlewareHandler {
  const gate = new Gate(options);
  const { transact, leaseMs, header } = gate.options;
  const { clock, upkeepClock } = gate.protocol.access;

  /** Runs the handler and reads its response. `onStreaming` is told if the response must leave before it is whole. */
  async function record(
    c: Context,
    next: Next,
    recording: Recording,
    stored: () => Promise<unknown>,
    onStreaming: () => void,
  ): Promise<Reply> {
    const inherited = new Headers(c.res.headers);
    c.set('idempotency', recording.context);
    await next();
    if (!c.finalized) fail('the handler returned no response');
    // A throw rolls back, whatever status the error handler gives it.
    if (transact && c.error) recording.context.release();
    const { status, body } = c.res;
    const headers = new Headers(c.res.headers);
    if (recording.mustMark(status)) headers.set('x-should-retry', 'false');
    const own = Object.fromEntries([...headers].filter(([name, value]) => inherited.get(name) !== value));

    // The copy is read to its end even if the client leaves, though for no longer than a lease.
    const [copy, forClient] = (body ?? new Blob().stream()).tee();
    const reader = copy.getReader();
    let isCutOff = false;
    let cancelTimer = transact
      ? ignore
      : clock.setTimer(() => {
          const held = new TransformStream({ flush: async () => void (await stored()) });
          forClient.pipeTo(held.writable).catch(() => {
            cancelTimer = upkeepClock.setTimer(() => {
              isCutOff = true;
              reader.cancel().catch(ignore);
            }, leaseMs);
          });
          setResponse(c, held.readable, status, headers);
          onStreaming();
        }, 0);
    try {
      const whole = await readWhile(reader, (bytes) => bytes <= gate.maxRecordedBytes);
      if (isCutOff) throw new Error('secondwind: a response was still streaming a lease after its client left');
      if (!whole) reader.cancel().catch(ignore);
      if (!whole && transact) throw new Error('secondwind: a response is too large to hold until the commit');
      if (!forClient.locked) setResponse(c, whole ?? forClient, status, headers);
      return { status, headers: own, body: whole };
    } catch (cause) {
      gate.protocol.access.tell(cause);
      throw new IdempotencyError(transact ? 'handler-failed' : 'outcome-unknown');
    } finally {
      cancelTimer();
    }
  }

  return async (c, next) => {
    const key = c.req.header(header);
    if (!gate.covers(c.req.method, key, c.get('idempotency'))) return next();
    const { url } = c.req;
    const headers = new Headers(c.res.headers);
    const reply = await new Promise<Reply | undefined>((resolve, reject) => {
      const handling: Promise<Reply | undefined> = gate.handle({
        request: c,
        method: c.req.method,
        target: url.slice(url.indexOf('/', url.indexOf('//') + 2)),
        key,
        contentType: c.req.header('content-type'),
        readBody: () => peekBody(c, (bytes) => gate.checkSize(bytes)),
        record: (recording) =>
          record(
            c,
            next,
            recording,
            () => handling,
            () => resolve(undefined),
          ),
      });
      outliveResponse(c, handling.then(resolve, reject));
    });
    if (!reply) return;
    for (const [name, value] of Object.entries(reply.headers)) {
      headers.delete(name);
      for (const item of [value].flat()) headers.append(name, `${item}`);
    }
    setResponse(c, reply.body, reply.status, headers);
  };
}

/** Workers end a request's work when its client leaves, unless told to wait. */
function outliveResponse(c: Context, work: Promise<unknown>): void {
  try {
    c.executionCtx.waitUntil(work);
  } catch {
    // Hono throws for the context on every other runtime.
  }
}
