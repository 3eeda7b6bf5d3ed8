// The wallet by itself. Reads PORT, DATABASE_URL, LEASE_MS, and DROP_RATE, the share of responses to lose.
import { buildWallet, openDatabase } from './app.js';

const { PORT = 3000, LEASE_MS = 30_000, DROP_RATE = 0 } = process.env;
const db = await openDatabase();
const app = await buildWallet(db, { dropResponse: () => Math.random() < Number(DROP_RATE), leaseMs: Number(LEASE_MS) });
console.log(`listening on ${await app.listen({ host: '127.0.0.1', port: Number(PORT) })}`);

process.once('SIGTERM', async () => {
  await app.close();
  await (db.end ?? db.close).call(db);
});
