import { check } from '../../control/check.js';

/** A client or a cluster of node-redis or ioredis. */
export interface RedisClient {
  // biome-ignore lint/suspicious/noExplicitAny: each driver has arguments of its own
  eval(...args: any[]): Promise<unknown>;
}

export type RunScript = (script: string, key: string, args: (string | number)[]) => Promise<unknown>;

/** Runs Lua on one key, which Cluster allows. Plain `EVAL` is one round trip even after a restart or a failover. */
export function scriptRunner(client: RedisClient): RunScript {
  check('the client', client, () => typeof client?.eval !== 'function' && 'a node-redis or ioredis client');
  const isIoredis = 'defineCommand' in client;
  return (script, key, args) =>
    isIoredis
      ? client.eval(script, 1, key, ...args)
      : client.eval(script, { keys: [key], arguments: args.map(String) });
}

/** Lua that sets `now` to the server's time in milliseconds, so that clients' clocks do not matter. */
export const LUA_NOW = "local time = redis.call('TIME') local now = time[1] * 1000 + math.floor(time[2] / 1000)";
