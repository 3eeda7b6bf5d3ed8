// A server on a shared store, which counts its handler's runs. Usage: node server-process.js <store URL>
import { setTimeout as sleep } from 'node:timers/promises';
import express from 'express';
import pg from 'pg';
import { createClient } from 'redis';
import { idempotent } from 'secondwind/express';
import { postgresStore } from 'secondwind/postgres';
import { redisStore } from 'secondwind/redis';

const [url] = process.argv.slice(2);
const store = url.startsWith('redis')
  ? redisStore(await createClient({ url }).connect())
  : postgresStore(new pg.Pool({ connectionString: url }));
let runs = 0;

const server = express()
  .get('/runs', (_, res) => res.json(runs))
  .post('/pay', express.json(), idempotent({ store, scope: 'single-tenant' }), async (_, res) => {
    const run = ++runs;
    await sleep(10);
    res.json(`${process.pid}-${run}`);
  })
  .listen(0, '127.0.0.1', () => console.log(`http://127.0.0.1:${server.address().port} ready`));
