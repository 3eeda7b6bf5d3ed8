import assert from 'node:assert/strict';
import { createFetch } from 'secondwind';
import { buildWallet, openDatabase } from './app.js';

const TRANSFERS = 8;
const CENTS = 500;

const db = await openDatabase();
let requests = 0;
const app = await buildWallet(db, { dropResponse: () => ++requests % 3 === 0 });
const origin = await app.listen({ host: '127.0.0.1', port: 0 });

const fetch = createFetch({ autoKey: { origins: [origin] } });
const headers = { authorization: 'Bearer alice', 'content-type': 'application/json' };
const balance = async () => (await (await fetch(`${origin}/balance`, { headers })).json()).balance;

const before = await balance();
console.log(`Alice has ${before} cents. The network loses every third response, after the commit.\n`);
for (let count = 0; count < TRANSFERS; count++) {
  const response = await fetch(`${origin}/transfers`, {
    method: 'POST',
    headers,
    body: JSON.stringify({ to: 'bob', cents: CENTS }),
  });
  const note = response.headers.has('idempotent-replayed') ? ' (response lost, retried, replayed)' : '';
  console.log(`Transfer ${(await response.json()).id}: ${CENTS} cents to Bob${note}`);
}
const after = await balance();
console.log(`\n${requests} requests made ${TRANSFERS} transfers. Alice has ${after} cents.`);
assert.equal(before - after, TRANSFERS * CENTS);

await app.close();
await (db.end ?? db.close).call(db);
