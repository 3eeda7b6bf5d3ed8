import type { Fields } from '../../../classify/verdict.js';
import { check } from '../../../control/check.js';

/** A client or a cluster of node-redis or ioredis. */
export interface RedisClient {
  // biome-ignore lint/suspicious/noExplicitAny: each driver has arguments of its own
  eval(...args: any[]): Promise<unknown>;
}

export type RunScript = (script: string, key: string | undefined, args: (string | number)[]) => Promise<unknown>;

const isIoredis = (client: RedisClient): boolean => 'defineCommand' in client;

/** Runs Lua on one key, which Cluster allows. Plain `EVAL` is one round trip even after a restart or a failover. */
export function scriptRunner(client: RedisClient): RunScript {
  check('the client', client, () => typeof client?.eval !== 'function' && 'a node-redis or ioredis client');
  return (script, key, args) => {
    const keys = key === undefined ? [] : [key];
    return isIoredis(client)
      ? client.eval(script, keys.length, ...keys, ...args)
      : client.eval(script, { keys, arguments: args.map(String) });
  };
}

export type Command = [name: string, ...args: (string | number)[]];

/** Sends commands in order on one connection, which in a cluster is that of the first one's key. */
export async function pipeline(client: RedisClient, commands: Command[]): Promise<unknown[]> {
  const driver: Fields = client;
  if (isIoredis(client)) {
    const replies: [unknown, unknown][] = await driver
      .pipeline(commands.map(([name, ...args]) => [name.toLowerCase(), ...args]))
      .exec();
    return replies.map(([error, reply]) => {
      if (error) throw error;
      return reply;
    });
  }
  const multi = driver.multi();
  for (const [name, ...args] of commands) multi[name](...args);
  return multi.execAsPipeline();
}

export const isCluster = (client: Fields): boolean => client.isCluster === true || Array.isArray(client.masters);

export const usesSentinel = (client: Fields): boolean => !!(client.options?.sentinels ?? client.getSentinelNode);

/** A client for each master of a cluster, or else the one client. */
export async function mastersOf(client: RedisClient): Promise<RedisClient[]> {
  const driver: Fields = client;
  if (!isCluster(driver)) return [client];
  return isIoredis(client)
    ? driver.nodes('master')
    : Promise.all(driver.masters.map((node: unknown) => driver.nodeClient(node)));
}

/** Lua that sets `now` to the server's time in milliseconds, so that clients' clocks do not matter. */
export const LUA_NOW = "local time = redis.call('TIME') local now = time[1] * 1000 + math.floor(time[2] / 1000)";
