// The wallet by itself. Reads PORT, DATABASE_URL, and DROP_RATE, the share of responses to lose.
import { buildWallet, openDatabase } from './app.js';

const app = await buildWallet(await openDatabase(), () => Math.random() < Number(process.env.DROP_RATE ?? 0));
console.log(`listening on ${await app.listen({ host: '127.0.0.1', port: Number(process.env.PORT ?? 3000) })}`);
