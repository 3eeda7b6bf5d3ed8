import type { IncomingMessage, ServerResponse } from 'node:http';
import { observe } from '../../engine/events.js';
import { IdempotencyError } from '../../idempotency/errors.js';
import { Gate } from '../../idempotency/http/gate.js';
import type { IdempotentOptions } from '../../idempotency/http/options.js';
import { problemOf } from '../../idempotency/http/reply.js';
import type { IdempotencyContext } from '../../idempotency/options.js';
import { isUnread, parsedBody, peekBody } from '../node/request-body.js';
import { sendReply, serveOnce } from '../node/serve-once.js';

declare module 'http' {
  interface IncomingMessage {
    /** Set by `idempotent` on a request that it covers. */
    // biome-ignore lint/suspicious/noExplicitAny: the type of `tx` depends on the store, which the request does not know
    idempotency?: IdempotencyContext<any>;
  }
}

/** Express middleware, which also works on bare `node:http`. */
export type Middleware<Req> = (req: Req, res: ServerResponse, next: (error?: unknown) => unknown) => void;

/** Runs each keyed POST and PATCH once, and replays its response. Mount it after authentication and rate limiters. */
export function idempotent<Req extends IncomingMessage = IncomingMessage>(
  options: IdempotentOptions<Req>,
): Middleware<Req> {
  const gate = new Gate(options);

  function answerFailure(res: ServerResponse, error: unknown): void {
    gate.protocol.access.tell(error);
    if (!res.headersSent) {
      const { status, headers, body } = problemOf(new IdempotencyError('handler-failed'));
      sendReply(res, { status, headers: { 'content-type': headers['content-type'] }, body });
    } else if (!res.writableEnded) res.destroy();
  }

  return (req, res, next) => {
    if (!gate.covers(req.method, req.headers[gate.options.header], req.idempotency)) return void next();
    serveOnce(gate, {
      request: req,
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
}
