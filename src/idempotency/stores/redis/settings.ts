/** Lua that gives the parts of INFO that matter. Managed servers often forbid CONFIG, and seldom this. */
export const READ_INFO = `local text = ''
for _, section in ipairs({'memory', 'persistence', 'replication'}) do
  local part = redis.pcall('INFO', section)
  if type(part) == 'string' then text = text .. part end
end
return text`;

/** What a server's settings mean for its records. */
export interface Safety {
  /** Why it can lose them, if it can. */
  readonly flaw: string | undefined;
  /** The settings that it would not tell. */
  readonly untold: string[];
  readonly hasReplica: boolean;
  /** Replicas that have been heard from in the last two seconds. */
  readonly replicasInStep: number;
}

/** `expectsReplica` is for a server that is known to have one, even if that is away now. */
export function safetyIn(info: string, expectsReplica: boolean): Safety {
  const field = (name: string): string | undefined => new RegExp(`^${name}:(\\S+)`, 'm').exec(info)?.[1];
  const [policy, aof, connected] = ['maxmemory_policy', 'aof_enabled', 'connected_slaves'].map(field);
  const isDurable = aof === '1' || Number(connected) > 0 || expectsReplica;
  const untold = [
    ...(policy ? [] : ['maxmemory-policy']),
    ...(isDurable || (aof && connected) ? [] : ['appendonly and replicas']),
  ];
  let flaw: string | undefined;
  if (policy && policy !== 'noeviction' && field('maxmemory') !== '0')
    flaw = `its maxmemory-policy is ${policy}, so it can evict records. Set maxmemory-policy noeviction`;
  else if (!isDurable && aof && connected)
    flaw = 'it has neither AOF nor a replica, so a restart loses records. Set appendonly yes';
  // A replica that is new, and still loading its first copy, cannot acknowledge anything.
  const hasReplica = /^slave\d+:.*state=online/m.test(info) || (aof !== '1' && Number(connected) > 0);
  return {
    flaw,
    untold,
    hasReplica,
    replicasInStep: info.match(/^slave\d+:.*state=online.*lag=[01]\b/gm)?.length ?? 0,
  };
}
