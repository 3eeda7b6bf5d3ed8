// One application on each framework. A handler is written once: it gets `{ body, context }` and gives a reply,
// `{ status, headers, body }`, whose body is a Buffer or an async iterable.
import { createServer } from 'node:http';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { createAdaptorServer } from '@hono/node-server';
import express from 'express';
import Fastify from 'fastify';
import { Hono } from 'hono';
import * as onExpress from 'secondwind/express';
import * as onFastify from 'secondwind/fastify';
import * as onHono from 'secondwind/hono';

const isStreamed = (body) => !!body?.[Symbol.asyncIterator];
const userOf = (req) => req.headers['x-user'];
let requestId = 0;

async function sendOnNode(res, { status = 200, headers = {}, body }) {
  res.statusCode = status;
  for (const [name, value] of Object.entries(headers)) res.setHeader(name, value);
  if (isStreamed(body)) await pipeline(body, res).catch(() => {});
  else res.end(body);
}

/** Lets a test reach `drain`, `unsettled` and `settle`. */
const withControls = (server, middleware) => Object.assign(server, { controls: middleware });

const anyBody = () => express.raw({ type: () => true, limit: '20mb' });

const expressWith = (parserFirst) => (handler, options) => {
  const app = express().use((_, res, next) => next(void res.set('x-request-id', `${++requestId}`)));
  if (parserFirst) app.use(express.json({ limit: '20mb' }), anyBody());
  const middleware = options && onExpress.idempotent({ scope: userOf, ...options });
  if (middleware) app.use(middleware);
  app.use(anyBody(), async (req, res) => sendOnNode(res, await handler({ body: req.body, context: req.idempotency })));
  app.use((error, _req, res, _next) => res.status(error.statusCode ?? 500).send('failed'));
  return withControls(createServer(app), middleware);
};

const honoWith = (parserFirst) => (handler, options) => {
  const app = new Hono().onError((error, c) => c.text('failed', error.statusCode ?? 500));
  app.use(async (c, next) => {
    c.header('x-request-id', `${++requestId}`);
    if (parserFirst) await c.req.arrayBuffer();
    await next();
  });
  const middleware = options && onHono.idempotent({ scope: (c) => c.req.header('x-user'), ...options });
  if (middleware) app.use(middleware);
  app.all('*', async (c) => {
    const {
      status = 200,
      headers,
      body = null,
    } = await handler({ body: Buffer.from(await c.req.arrayBuffer()), context: c.get('idempotency') });
    return c.body(isStreamed(body) ? ReadableStream.from(body) : body, status, headers);
  });
  // Hono's server replaces the global Response by default, so that form comes last.
  return withControls(createAdaptorServer({ fetch: app.fetch, overrideGlobalObjects: !parserFirst }), middleware);
};

/** Each makes a `node:http` server that is not yet listening. Without options it has no middleware of ours. */
export const FRAMEWORKS = {
  'node:http'(handler, options) {
    const middleware = options ? onExpress.idempotent({ scope: userOf, ...options }) : (_req, _res, next) => next();
    const server = createServer((req, res) => {
      res.setHeader('x-request-id', `${++requestId}`);
      middleware(req, res, async () =>
        sendOnNode(res, await handler({ body: await buffer(req), context: req.idempotency })),
      );
    });
    return withControls(server, middleware);
  },
  'Express, parser first': expressWith(true),
  'Express, parser last': expressWith(false),
  async Fastify(handler, options) {
    const app = Fastify({ bodyLimit: 20e6 });
    app.removeAllContentTypeParsers();
    app.addContentTypeParser('*', { parseAs: 'buffer' }, (_, body, done) => done(null, body));
    app.addHook('onRequest', async (_, reply) => void reply.header('x-request-id', `${++requestId}`));
    const plugin = options && onFastify.idempotent({ scope: userOf, ...options });
    if (plugin) app.register(plugin);
    app.all('*', async (request, reply) => {
      const { status = 200, headers = {}, body } = await handler({ body: request.body, context: request.idempotency });
      return reply
        .code(status)
        .headers(headers)
        .send(isStreamed(body) ? Readable.from(body, { objectMode: false }) : body);
    });
    await app.ready();
    return withControls(app.server, plugin);
  },
  'Hono, parser first': honoWith(true),
  'Hono, parser last': honoWith(false),
};
