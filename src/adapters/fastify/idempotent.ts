import type { FastifyPluginCallback, FastifyRequest } from 'fastify';
import type { IdempotencyContext, IdempotencyControls, IdempotentOptions } from '../../extend/index.js';
import { createGate, isUnread, parsedBody, peekBody, serveOnce, setHeaders } from '../../extend/index.js';
import { openPlugin } from './plugin.js';

declare module 'fastify' {
  interface FastifyRequest {
    /** Set by `idempotent` on a request that it covers. */
    // biome-ignore lint/suspicious/noExplicitAny: the type of `tx` depends on the store, which the request does not know
    idempotency?: IdempotencyContext<any>;
  }
}

/** The bytes of each covered request, taken before a parser turns them into something that cannot be compared. */
const bodies = new WeakMap<FastifyRequest, Uint8Array>();

/** A plugin that runs each keyed POST and PATCH once, and replays its response. Register it after authentication. */
export function idempotent(
  options: IdempotentOptions<FastifyRequest>,
): FastifyPluginCallback & IdempotencyControls<Response> {
  const gate = createGate(options);
  const { header } = gate.options;

  const plugin = openPlugin((app) => {
    if (!app.hasRequestDecorator('idempotency')) app.decorateRequest('idempotency', undefined);

    app.addHook('preParsing', (request, reply, _payload, done) => {
      const { raw, method, headers } = request;
      if (
        headers[header] === undefined ||
        !gate.covers(method, headers[header]) ||
        bodies.has(request) ||
        !isUnread(raw)
      )
        return done();
      peekBody(raw, (bytes) => gate.checkSize(bytes)).then(
        (body) => {
          bodies.set(request, body);
          done();
        },
        (error) => {
          const { status, headers: problemHeaders, body } = gate.refuse(error);
          reply.code(status).headers(problemHeaders).send(body);
        },
      );
    });

    app.addHook('preHandler', (request, reply, done) => {
      if (request.is404 || !gate.covers(request.method, request.headers[header], request.idempotency)) return done();
      serveOnce(gate, {
        request,
        req: request.raw,
        res: reply.raw,
        target: request.url,
        inheritedHeaders: () => reply.getHeaders(),
        readBody: () => bodies.get(request) ?? parsedBody(request.headers, { body: request.body }),
        runHandler(context) {
          request.idempotency = context;
          done();
        },
        // A stored response has been through the `onSend` hooks once already.
        takeOver: () => setHeaders(reply.hijack().raw, reply.getHeaders()),
      }).catch(done);
    });
  });
  return Object.assign(plugin, gate.controls);
}
