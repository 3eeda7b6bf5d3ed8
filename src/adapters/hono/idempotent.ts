import type { Context, MiddlewareHandler } from 'hono';
import type {
  IdempotencyContext,
  IdempotencyControls,
  IdempotentOptions,
  Recording,
  Reply,
} from '../../extend/index.js';
import { createGate } from '../../extend/index.js';
import { peekBody } from './bodies.js';
import { recordResponse, setResponse, withoutRawResponse } from './response.js';

declare module 'hono' {
  interface ContextVariableMap {
    /** Set by `idempotent` on a request that it covers. */
    // biome-ignore lint/suspicious/noExplicitAny: the type of `tx` depends on the store, which the context does not know
    idempotency: IdempotencyContext<any> | undefined;
  }
}

/** Middleware that runs each keyed POST and PATCH once, and replays its response. Mount it after authentication. */
export function idempotent(options: IdempotentOptions<Context>): MiddlewareHandler & IdempotencyControls<Response> {
  const gate = createGate(options);

  async function readBody(c: Context): Promise<Uint8Array> {
    gate.checkSize(Number(c.req.header('content-length')));
    const body = await peekBody(c, gate.options.maxBodyBytes);
    gate.checkSize(body.length);
    return body;
  }

  const middleware: MiddlewareHandler = async (c, next) => {
    const key = c.req.header(gate.options.header);
    if (!gate.covers(c.req.method, key, c.get('idempotency'))) return next();
    const { url, method, signal } = c.req.raw;
    const headers = new Headers(c.res.headers);
    /** What Hono's own error handling let through. */
    let thrown: { error: unknown } | undefined;

    const reply = await new Promise<Reply | undefined>((resolve, reject) => {
      async function runHandler(recording: Recording): Promise<void> {
        // On Node, the signal misses a client that left before anything had read it.
        if (signal.aborted || c.env?.outgoing?.destroyed) recording.onClientGone();
        else signal.addEventListener('abort', () => recording.onClientGone());
        c.set('idempotency', recording.context);
        try {
          await (recording.holdsAll ? withoutRawResponse(c, next, recording) : next());
          await recordResponse(
            c,
            recording,
            headers,
            () => handling,
            () => resolve(undefined),
          );
        } catch (error) {
          thrown = { error };
          recording.breakOff();
        }
      }
      const handling = gate.handle({
        request: c,
        method,
        target: url.slice(url.indexOf('/', url.indexOf('//') + 2)),
        key,
        contentType: c.req.header('content-type'),
        readBody: () => readBody(c),
        runHandler,
      });
      outliveResponse(c, handling.then(resolve, reject));
    });
    if (thrown) throw thrown.error;
    if (!reply) return;
    for (const [name, value] of Object.entries(reply.headers)) {
      headers.delete(name);
      for (const item of [value].flat()) headers.append(name, `${item}`);
    }
    setResponse(c, reply.body, reply.status, headers);
  };
  return Object.assign(middleware, gate.controls);
}

/** Workers end a request's work when its client leaves, unless told to wait. */
function outliveResponse(c: Context, work: Promise<unknown>): void {
  // Node has no such context, and Hono's throw is costly.
  if (c.env?.outgoing) return;
  try {
    c.executionCtx.waitUntil(work);
  } catch {
    // Hono throws for the context on every other runtime.
  }
}
