import { aBoolean, aString, withOptions } from '../../../control/check.js';
import type { IdempotencyStore, RecordUpdate, StoreCaller, UnsettledKey } from '../../store.js';
import { oldest } from '../oldest.js';
import { isCluster, LUA_NOW, mastersOf, type RedisClient, scriptRunner } from './client.js';
import { Master } from './master.js';

/** Options of `redisStore`. */
export interface RedisStoreOptions {
  /** Begins each record's key. Default `secondwind:idempotency:`. */
  prefix?: string;
  /** Accepts a Redis that can lose records, and so lets a request run twice. Nothing is checked or awaited. Default false. */
  lossy?: boolean;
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

// ARGV: the cursor and the pattern. It gives the next cursor, then a key and an age for each unsettled record.
const SCAN = `${LUA_NOW}
local page = redis.call('SCAN', ARGV[1], 'MATCH', ARGV[2], 'COUNT', 1000)
local found = {page[1]}
for _, key in ipairs(page[2]) do
  local leaseUntil = redis.pcall('HEXISTS', key, 'result') == 0 and tonumber(redis.call('HGET', key, 'leaseUntil'))
  if leaseUntil and leaseUntil <= now then
    table.insert(found, key)
    table.insert(found, now - leaseUntil)
  end
end
return found`;

const NODE_ID = "local id = redis.pcall('CLUSTER', 'MYID') return type(id) == 'string' and id or ''";

function argumentsFor(expectedOwner: string, record: RecordUpdate | undefined): (string | number)[] {
  if (!record) return [expectedOwner];
  const { version, fingerprint, owner, leaseMs, ttlMs, result } = record;
  return [expectedOwner, version, fingerprint, owner, leaseMs, ttlMs, ...(result === undefined ? [] : [result])];
}

/** Keeps each record in one Redis hash. It refuses a server that can evict, or that has neither AOF nor a replica. */
export function redisStore(client: RedisClient, options?: RedisStoreOptions): IdempotencyStore<never> {
  const run = scriptRunner(client);
  const defaults = { prefix: 'secondwind:idempotency:', lossy: false };
  const { prefix, lossy } = withOptions(defaults, options, { prefix: aString, lossy: aBoolean });
  const masters = new Map<string, Master>();
  let hasReportedUntold = false;

  function onUntold(settings: string[], caller: StoreCaller | undefined): void {
    if (hasReportedUntold || !caller) return;
    hasReportedUntold = true;
    const advice = 'Make sure that it never evicts, and has AOF or a replica';
    caller.report(new Error(`this Redis will not tell redisStore its ${settings.join(', ')}. ${advice}`));
  }

  /** Makes sure of a record that has just been written. One without a result lets a handler run. */
  async function secure(key: string, record: RecordUpdate, caller: StoreCaller | undefined): Promise<void> {
    if (lossy) return;
    const nodeId = isCluster(client) ? `${await run(NODE_ID, key, [])}` : 'the only one';
    if (!nodeId) return onUntold(['node ids, which it needs to find the settings and the replicas'], caller);
    const master = masters.get(nodeId) ?? new Master(client, onUntold);
    masters.set(nodeId, master);
    if (record.result === undefined) await master.checkSettings(key, caller);
    await master.replicate(key, record, caller);
  }

  return {
    async claim(id, record, caller) {
      const reply = (await run(CLAIM, prefix + id, argumentsFor('', record))) as unknown[];
      const [version, fingerprint = '', owner = '', isLapsed, result] = reply.map(String);
      // A driver that resends a claim makes it meet itself.
      const isWritten = !version || owner === record.owner;
      if (isWritten && record.result === undefined) await secure(prefix + id, record, caller);
      if (version) return { version: Number(version), fingerprint, owner, isLapsed: isLapsed === '1', result };
    },

    async replace(id, owner, record, caller) {
      const isReplaced = Number(await run(REPLACE, prefix + id, argumentsFor(owner, record))) === 1;
      // A renewal that a failover loses is made again anyway.
      const isRenewal = record?.owner === owner && record.result === undefined;
      if (isReplaced && record && !isRenewal) await secure(prefix + id, record, caller);
      return isReplaced;
    },

    async unsettled(limit) {
      // The client may put a prefix of its own before each key.
      const start = `${await run('return KEYS[1]', prefix, [])}`;
      const pattern = `${start.replace(/[*?[\]\\]/g, '\\$&')}*`;
      // SCAN may give a key more than once.
      const found = new Map<string, UnsettledKey>();
      for (const master of await mastersOf(client)) {
        let cursor = '0';
        do {
          const page = ((await scriptRunner(master)(SCAN, undefined, [cursor, pattern])) as unknown[]).map(String);
          for (let at = 1; at < page.length; at += 2) {
            const key = (page[at] as string).slice(start.length);
            // A longer prefix that begins with ours belongs to another store.
            if (!key.includes(':')) found.set(key, { key, ageMs: Number(page[at + 1]) });
          }
          cursor = page[0] as string;
        } while (cursor !== '0');
      }
      return oldest([...found.values()], limit);
    },
  };
}
