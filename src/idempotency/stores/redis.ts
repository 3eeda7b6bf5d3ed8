import { aString, withOptions } from '../../control/check.js';
import type { IdempotencyStore, RecordUpdate } from '../store.js';
import { LUA_NOW, type RedisClient, scriptRunner } from './redis-client.js';

/** Options of `redisStore`. */
export interface RedisStoreOptions {
  /** Begins each record's key. Default `secondwind:idempotency:`. */
  prefix?: string;
}

// ARGV: the expected owner, then the record's version, fingerprint, owner, leaseMs, ttlMs and result.
const READ = `${LUA_NOW}
local found = redis.call('HMGET', KEYS[1], 'version', 'fingerprint', 'owner', 'leaseUntil', 'result')
local isLapsed = (tonumber(found[4]) or 0) <= now`;

const WRITE = `
redis.call('HSET', KEYS[1], 'version', ARGV[2], 'fingerprint', ARGV[3], 'owner', ARGV[4], 'leaseUntil', now + ARGV[5])
if ARGV[7] then redis.call('HSET', KEYS[1], 'result', ARGV[7]) end
redis.call('PEXPIRE', KEYS[1], ARGV[6])`;

const CLAIM = `${READ}
if found[1] then return {found[1], found[2] or '', found[3] or '', isLapsed and 1 or 0, found[5] or nil} end
${WRITE}
return {}`;

const REPLACE = `${READ}
if found[3] ~= ARGV[1] or (ARGV[4] and ARGV[4] ~= ARGV[1] and (found[5] or not isLapsed)) then return 0 end
if found[5] then return 1 end
if not ARGV[2] then return redis.call('DEL', KEYS[1]) end
${WRITE}
return 1`;

function argumentsFor(expectedOwner: string, record: RecordUpdate | undefined): (string | number)[] {
  if (!record) return [expectedOwner];
  const { version, fingerprint, owner, leaseMs, ttlMs, result } = record;
  return [expectedOwner, version, fingerprint, owner, leaseMs, ttlMs, ...(result === undefined ? [] : [result])];
}

/** Keeps each record in one Redis hash. The server must not evict keys: set `maxmemory-policy noeviction`. */
export function redisStore(client: RedisClient, options?: RedisStoreOptions): IdempotencyStore<never> {
  const run = scriptRunner(client);
  const { prefix } = withOptions({ prefix: 'secondwind:idempotency:' }, options, { prefix: aString });
  return {
    async claim(id, record) {
      const [version, fingerprint, owner, isLapsed, result] = (
        (await run(CLAIM, prefix + id, argumentsFor('', record))) as unknown[]
      ).map(String);
      if (version)
        return {
          version: Number(version),
          fingerprint: `${fingerprint}`,
          owner: `${owner}`,
          isLapsed: isLapsed === '1',
          result,
        };
    },
    replace: async (id, owner, record) => Number(await run(REPLACE, prefix + id, argumentsFor(owner, record))) === 1,
  };
}
