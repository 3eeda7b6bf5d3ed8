// A payment route in a process of its own, which tells its parent its CPU time. Its one argument is JSON.
import { createServer } from 'node:http';

const { framework, store: kind, url, isBare, isParserLast } = JSON.parse(process.argv[2]);
const pool = url?.startsWith('postgres') && new (await import('pg')).default.Pool({ connectionString: url });

async function middleware(scope) {
  const stores = {
    memory: async () => (await import('../dist/esm/idempotency/index.js')).memoryStore(),
    Redis: async () =>
      (await import('../dist/esm/adapters/redis.js')).redisStore(new (await import('ioredis')).Redis(url)),
    PostgreSQL: async () => (await import('../dist/esm/adapters/postgres.js')).postgresStore(pool),
  };
  const { idempotent } = await import(`../dist/esm/adapters/${framework.toLowerCase()}/index.js`);
  const transact = kind === 'transact';
  return idempotent({ store: await stores[transact ? 'PostgreSQL' : kind](), scope, transact });
}

async function pay(body, context) {
  if (kind === 'transact') await (context?.tx ?? pool).query('INSERT INTO ledger VALUES ($1)', [body.amount]);
  return { id: 'ch_123', ...body };
}

const SERVERS = {
  async Express() {
    const { default: express } = await import('express');
    const layers = [express.json(), ...(isBare ? [] : [await middleware((req) => req.headers['x-user'])])];
    const app = express().use(isParserLast ? layers.reverse() : layers);
    return createServer(
      app.post('/pay', async (req, res) => res.status(201).json(await pay(req.body, req.idempotency))),
    );
  },
  async Fastify() {
    const app = (await import('fastify')).default();
    if (!isBare) app.register(await middleware((request) => request.headers['x-user']));
    await app
      .post('/pay', async ({ body, idempotency }, reply) => reply.code(201).send(await pay(body, idempotency)))
      .ready();
    return app.server;
  },
  async Hono() {
    const app = new (await import('hono')).Hono();
    if (!isBare) app.use(await middleware((c) => c.req.header('x-user')));
    app.post('/pay', async (c) => c.json(await pay(await c.req.json(), c.get('idempotency')), 201));
    return (await import('@hono/node-server')).createAdaptorServer({ fetch: app.fetch });
  },
};

const server = await SERVERS[framework]();
server.listen(0, '127.0.0.1', () => process.send(server.address().port));
process.on('message', () => process.send(process.cpuUsage())).on('disconnect', () => process.exit());
