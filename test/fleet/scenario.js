import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

const MEMBER = fileURLToPath(new URL('member-process.js', import.meta.url));
const START_UP_MS = 2500;

/** 200 policies in 4 processes call a loopback server, where `fails(ms)` decides each answer. */
export async function runFleet({ redisUrl, name, seconds, fails, meanwhile }) {
  const startAt = Date.now() + START_UP_MS;
  const attempts = [];
  const server = createServer((_, res) =>
    res.writeHead(fails(attempts[attempts.push(Date.now() - startAt) - 1]) ? 503 : 200).end(),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${server.address().port}`;
  const members = ['ioredis', 'node-redis', 'ioredis', 'node-redis'].map(async (driver) => {
    const config = JSON.stringify({ url, redisUrl, driver, name, policies: 50, startAt, seconds });
    return JSON.parse(
      (await promisify(execFile)(process.execPath, [MEMBER, config], { timeout: (seconds + 70) * 1000 })).stdout,
    );
  });
  const [results] = await Promise.all([Promise.all(members), meanwhile?.(startAt)]).finally(() => server.close());
  const calls = results.flatMap((result) => result.calls);
  const between = (from, to) => calls.filter(({ at }) => at >= from && at < to);
  const share = (list, test) => list.filter(test).length / list.length;
  return {
    fleetStates: results.map((result) => result.fleetStates),
    success: (from = 0, to = Infinity) => share(between(from, to), ({ ok }) => ok),
    load: (from, to) => attempts.filter((at) => at >= from && at < to).length / between(from, to).length,
    /** The time after `from` until 90% of new calls succeed within 1 s. */
    backMs(from) {
      let at = from;
      while (share(between(at, at + 250), ({ ok, tookMs }) => ok && tookMs < 1000) < 0.9) at += 250;
      return at - from;
    },
  };
}
