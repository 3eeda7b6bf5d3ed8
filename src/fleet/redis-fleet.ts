import { aString, fail, withOptions } from '../control/check.js';
import { uuid } from '../control/system.js';
import type { Fleet } from '../dependency/fleet.js';
import { type RedisClient, scriptRunner } from '../idempotency/stores/redis/client.js';
import { Group } from './group.js';
import { FleetMember } from './member.js';
import { SYNC } from './script.js';

/** Options of `redisFleet`. */
export interface RedisFleetOptions {
  /** Begins each key. Default `secondwind:fleet:`. */
  prefix?: string;
}

const IDLE_GAP_MS = 500;
/** However many origins a process knows, the idle ones together sync no more often than once in this time. */
const IDLE_GAP_PER_GROUP_MS = 10;
/** A driver queues commands while Redis is away, and each new origin would add one. */
const MOST_UNANSWERED = 10_000;

/** Shares the budget and the breaker of each named policy, or each origin, through Redis. Pass it as `fleet`. */
export function redisFleet(client: RedisClient, options?: RedisFleetOptions): Fleet {
  const run = scriptRunner(client);
  const { prefix } = withOptions({ prefix: 'secondwind:fleet:' }, options, { prefix: aString });
  const id = uuid().slice(-12);
  /** One for each name or origin that still has a policy. */
  const groups = new Map<string, Group>();
  let unanswered = 0;

  async function send(key: string, message: string): Promise<unknown> {
    if (unanswered >= MOST_UNANSWERED) throw new Error(`Redis has yet to answer ${MOST_UNANSWERED} commands`);
    unanswered++;
    try {
      return await run(SYNC, key, [message]);
    } finally {
      unanswered--;
    }
  }

  function groupAt(key: string): Group {
    const group =
      groups.get(key) ??
      new Group({
        id,
        send: (message) => send(key, message),
        idleGapMs: () => Math.max(IDLE_GAP_MS, groups.size * IDLE_GAP_PER_GROUP_MS),
        onEnd: () => groups.delete(key),
      });
    groups.set(key, group);
    return group;
  }

  return {
    join(host) {
      const { name, origin } = host;
      if (name === undefined) fail('a policy with a fleet needs a name, which its members share');
      const parts = origin === undefined || origin === name ? [name] : [name, origin];
      // The key is the one that version 1 uses, so that old and new members obey the same isolation.
      return new FleetMember(host, groupAt(`${prefix}v1:${parts.map(encodeURIComponent).join(':')}`));
    },
    async flush() {
      return (await Promise.all([...groups.values()].map((group) => group.flush()))).every(Boolean);
    },
  };
}
