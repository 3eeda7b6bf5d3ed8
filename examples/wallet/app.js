import Fastify from 'fastify';
import { idempotent } from 'secondwind/fastify';
import { postgresStore } from 'secondwind/postgres';

const SCHEMA = [
  'CREATE TABLE IF NOT EXISTS accounts (name text PRIMARY KEY, balance integer NOT NULL CHECK (balance >= 0))',
  `CREATE TABLE IF NOT EXISTS transfers (
    id serial PRIMARY KEY, sender text NOT NULL, recipient text NOT NULL, cents integer NOT NULL, reference text
  )`,
  "INSERT INTO accounts VALUES ('alice', 100000), ('bob', 100000), ('carol', 100000) ON CONFLICT DO NOTHING",
];

const TRANSFER = {
  type: 'object',
  required: ['to', 'cents'],
  properties: { to: { type: 'string' }, cents: { type: 'integer', minimum: 1 }, reference: { type: 'string' } },
};

/** PostgreSQL at `DATABASE_URL`, or else PGlite in memory. */
export async function openDatabase(connectionString = process.env.DATABASE_URL) {
  if (!connectionString) return (await import('@electric-sql/pglite')).PGlite.create();
  const { default: pg } = await import('pg');
  return new pg.Pool({ connectionString }).on('error', console.error);
}

/** `dropResponse()` says whether to lose a committed transfer's response, as a network might. */
export async function buildWallet(db, { dropResponse, leaseMs }) {
  const store = postgresStore(db);
  await store.setUp();
  for (const statement of SCHEMA) await db.query(statement);

  const app = Fastify().decorateRequest('user', '');
  // A stand-in for real authentication. A token is the account's name, then anything after a dot, so it can be refreshed.
  app.addHook('onRequest', async (request, reply) => {
    request.user = request.headers.authorization?.replace('Bearer ', '').split('.')[0];
    if (!request.user) return reply.code(401).send({ error: 'Send a bearer token' });
    if (request.method === 'POST' && dropResponse()) reply.raw.end = () => request.socket.destroy();
  });

  const once = idempotent({ store, scope: (request) => request.user, required: true, transact: true, leaseMs });
  app.register(once);
  // A transfer whose client has timed out is still running when the server closes.
  app.addHook('onClose', once.drain);

  app.post('/transfers', { schema: { body: TRANSFER } }, async ({ user, body, idempotency: { tx } }, reply) => {
    const { to, cents, reference } = body;
    // Locked in one order, so that opposite transfers cannot deadlock.
    const { rows } = await tx.query('SELECT * FROM accounts WHERE name IN ($1, $2) ORDER BY name FOR UPDATE', [
      user,
      to,
    ]);
    if (rows.length < 2) return reply.code(404).send({ error: 'No such pair of accounts' });
    if (rows.find(({ name }) => name === user).balance < cents)
      return reply.code(402).send({ error: 'Insufficient funds' });
    await tx.query('UPDATE accounts SET balance = balance - $2 WHERE name = $1', [user, cents]);
    await tx.query('UPDATE accounts SET balance = balance + $2 WHERE name = $1', [to, cents]);
    const insert = 'INSERT INTO transfers (sender, recipient, cents, reference) VALUES ($1, $2, $3, $4) RETURNING *';
    return reply.code(201).send((await tx.query(insert, [user, to, cents, reference])).rows[0]);
  });

  app.get(
    '/balance',
    async ({ user }) => (await db.query('SELECT balance FROM accounts WHERE name = $1', [user])).rows[0],
  );
  return app;
}
