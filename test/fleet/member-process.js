// Runs policies that each make one call a second, and prints when each call started and whether it succeeded.
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { createClient } from 'redis';
import { createPolicy } from 'secondwind';
import { redisFleet } from 'secondwind/redis';

const { url, redisUrl, driver, name, policies, startAt, seconds } = JSON.parse(process.argv[2]);
const ignore = () => {};
const client =
  redisUrl &&
  (driver === 'ioredis'
    ? new Redis(redisUrl).on('error', ignore)
    : await createClient({ url: redisUrl }).on('error', ignore).connect());
const calls = [];
const fleetStates = [];

async function request() {
  const response = await fetch(url);
  await response.text();
  return response;
}

async function member(index) {
  const onEvent = ({ type, state }) => type === 'fleet' && !index && fleetStates.push(state);
  // A fleet each, as if each policy had a process to itself.
  const policy = createPolicy({ name, fleet: client && redisFleet(client), onEvent });
  const offsetMs = Math.random() * 1000;
  await Promise.all(
    Array.from({ length: seconds }, async (_, second) => {
      await sleep(startAt + offsetMs + 1000 * second - Date.now());
      const at = Date.now() - startAt;
      const { ok } = await policy.run(request).catch(() => ({ ok: false }));
      calls.push({ at, ok, tookMs: Date.now() - startAt - at });
    }),
  );
}

await Promise.all(Array.from({ length: policies }, (_, index) => member(index)));
process.stdout.write(JSON.stringify({ calls, fleetStates }), () => process.exit());
