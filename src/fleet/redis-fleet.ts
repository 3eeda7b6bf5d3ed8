import { BREAKER_DEFAULTS, type BreakerOptions } from '../control/breaker.js';
import { BUDGET_DEFAULTS, type BudgetOptions } from '../control/budget.js';
import { aString, fail, withOptions } from '../control/check.js';
import { MAX_OPEN_MS, OPEN_MS } from '../control/circuit.js';
import type { Fleet, FleetHost } from '../dependency/fleet.js';
import { type RedisClient, scriptRunner } from '../idempotency/stores/redis/client.js';
import { Group } from './group.js';
import { FleetMember, isShareable } from './member.js';
import { FLEET_VERSION, type Limits, SYNC } from './script.js';

/** Options of `redisFleet`. */
export interface RedisFleetOptions {
  /** Begins each key. Default `secondwind:fleet:`. */
  prefix?: string;
}

const IDLE_GAP_MS = 500;
/** However many origins a process knows, the idle ones together sync no more often than once in this time. */
const IDLE_GAP_PER_GROUP_MS = 10;
/** JSON has no Infinity. */
const finite = (count: number): number => Math.min(count, Number.MAX_SAFE_INTEGER);

function limitsOf({ budget, breaker }: FleetHost): Limits {
  const given = { ...(budget as BudgetOptions), ...(breaker as BreakerOptions) };
  const { burst = BUDGET_DEFAULTS.burst, ratio = BUDGET_DEFAULTS.ratio, maxWaitMs = BUDGET_DEFAULTS.maxWaitMs } = given;
  const { minFailures = BREAKER_DEFAULTS.minFailures, minDurationMs = BREAKER_DEFAULTS.minDurationMs } = given;
  const { openMs = OPEN_MS, maxOpenMs = MAX_OPEN_MS } = given;
  return {
    burst: finite(burst),
    ratio,
    maxWaitMs,
    minFailures: isShareable(breaker) ? finite(minFailures) : 0,
    minDurationMs,
    openMs,
    maxOpenMs: Math.max(openMs, maxOpenMs),
  };
}

/** Shares the budget and the breaker of each named policy, or each origin, through Redis. Pass it as `fleet`. */
export function redisFleet(client: RedisClient, options?: RedisFleetOptions): Fleet {
  const run = scriptRunner(client);
  const { prefix } = withOptions({ prefix: 'secondwind:fleet:' }, options, { prefix: aString });
  const groups = new Map<string, Group>();

  return {
    join(host) {
      const { name, origin } = host;
      if (name === undefined) fail('a policy with a fleet needs a name, which its members share');
      const parts = origin === undefined || origin === name ? [name] : [name, origin];
      const key = `${prefix}v${FLEET_VERSION}:${parts.map(encodeURIComponent).join(':')}`;
      const group =
        groups.get(key) ??
        new Group(limitsOf(host), {
          send: (message) => run(SYNC, key, [message]),
          idleGapMs: () => Math.max(IDLE_GAP_MS, groups.size * IDLE_GAP_PER_GROUP_MS),
          onEmpty: () => groups.delete(key),
        });
      groups.set(key, group);
      return new FleetMember(host, group);
    },
    async flush() {
      return (await Promise.all([...groups.values()].map((group) => group.flush()))).every(Boolean);
    },
  };
}
