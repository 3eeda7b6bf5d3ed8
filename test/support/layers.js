// One service on each framework, behind `retryContext`. A handler gets `{ method, headers, context }` and gives a status.
import { createServer } from 'node:http';
import { createAdaptorServer } from '@hono/node-server';
import express from 'express';
import Fastify from 'fastify';
import { Hono } from 'hono';
import * as onExpress from 'secondwind/express';
import * as onFastify from 'secondwind/fastify';
import * as onHono from 'secondwind/hono';

const statusOf = (handler, request) =>
  Promise.resolve(request)
    .then(handler)
    .catch(() => 500);
const fromNode = ({ method, headers, retryContext }) => ({ method, headers, context: retryContext });

export const LAYERS = {
  Express(handler, options) {
    const app = express().use(onExpress.retryContext(options), express.json());
    return createServer(app.use(async (req, res) => res.sendStatus(await statusOf(handler, fromNode(req)))));
  },
  async Fastify(handler, options) {
    const app = Fastify().register(onFastify.retryContext(options));
    await app.all('*', async (request, reply) => reply.code(await statusOf(handler, fromNode(request))).send()).ready();
    return app.server;
  },
  Hono(handler, options) {
    const app = new Hono().use(onHono.retryContext(options)).all('*', async (c) => {
      await c.req.text();
      return c.body(
        null,
        await statusOf(handler, { method: c.req.method, headers: c.req.header(), context: c.get('retryContext') }),
      );
    });
    return createAdaptorServer({ fetch: app.fetch, overrideGlobalObjects: false });
  },
  'node:http'(handler, options) {
    const middleware = onExpress.retryContext(options);
    const answer = async (req, res) => res.writeHead(await statusOf(handler, fromNode(req))).end();
    return createServer((req, res) => middleware(req, res, () => req.resume().on('end', () => answer(req, res))));
  },
};
