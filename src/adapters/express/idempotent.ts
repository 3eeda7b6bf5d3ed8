import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Fields, IdempotencyContext, IdempotencyControls, IdempotentOptions } from '../../extend/index.js';
import {
  createGate,
  IdempotencyError,
  isUnread,
  observe,
  parsedBody,
  peekBody,
  problemOf,
  sendReply,
  serveOnce,
} from '../../extend/index.js';

declare module 'http' {
  interface IncomingMessage {
    /** Set by `idempotent` on a request that it covers. */
    // biome-ignore lint/suspicious/noExplicitAny: the type of `tx` depends on the store, which the request does not know
    idempotency?: IdempotencyContext<any>;
  }
}

/** Express middleware, which also works on bare `node:http`. */
export type Middleware = (req: IncomingMessage, res: ServerResponse, next: (error?: unknown) => unknown) => void;

/**
 * Express changes the prototype of each request and response, after which V8 copies its whole layout for every property that is added,
 * and we add several. Deleting a property makes V8 keep the object as a hash table, where adding is cheap.
 */
function useDictionaryMode<T extends object>(object: T, anyField: keyof T): void {
  const value = object[anyField];
  delete object[anyField];
  object[anyField] = value;
}

/** Runs each keyed POST and PATCH once, and replays its response. Mount it after authentication and rate limiters. */
export function idempotent<Req extends IncomingMessage = IncomingMessage & Fields>(
  options: IdempotentOptions<Req>,
): Middleware & IdempotencyControls<Response> {
  const gate = createGate(options);

  function answerFailure(res: ServerResponse, error: unknown): void {
    gate.report(error);
    if (!res.headersSent) {
      const { status, headers, body } = problemOf(new IdempotencyError('handler-failed'));
      sendReply(res, { status, headers: { 'content-type': headers['content-type'] }, body });
    } else if (!res.writableEnded) res.destroy();
  }

  const middleware: Middleware = (req, res, next) => {
    if (!gate.covers(req.method, req.headers[gate.options.header], req.idempotency)) return void next();
    if ('app' in req) {
      useDictionaryMode(req, 'httpVersion');
      useDictionaryMode(res, 'sendDate');
    }
    serveOnce(gate, {
      request: req as Req,
      req,
      res,
      target: (req as { originalUrl?: string }).originalUrl ?? (req.url as string),
      inheritedHeaders: () => res.getHeaders(),
      readBody: () => (isUnread(req) ? peekBody(req, (bytes) => gate.checkSize(bytes)) : parsedBody(req.headers, req)),
      runHandler(context) {
        req.idempotency = context;
        // Express catches its handlers' errors. On bare `node:http`, nobody else would.
        observe(() => next(), undefined).catch((error) => answerFailure(res, error));
      },
      // A `next` that takes no error would run the handler unprotected.
    }).catch((error) => (next.length ? next(error) : answerFailure(res, error)));
  };
  return Object.assign(middleware, gate.controls);
}
