import { LUA_NOW } from '../idempotency/stores/redis/client.js';

/** Part of each key, so that releases with different formats never read each other's state. */
export const FLEET_VERSION = 1;

/** The numbers that a policy's options give, or their defaults. */
export interface Limits {
  readonly burst: number;
  readonly ratio: number;
  readonly maxWaitMs: number;
  /** 0 if the breaker is not shared. */
  readonly minFailures: number;
  readonly minDurationMs: number;
  readonly openMs: number;
  readonly maxOpenMs: number;
}

/** What a process has seen since it last told Redis. */
export interface Batch {
  calls: number;
  /** Tokens earned or given back. */
  earned: number;
  /** First attempts that have failed since the batch's last success. */
  failures: number;
  hadSuccess: boolean;
  /** Hashes of up to three failing endpoints, where `*` stands for them all. */
  paths: string[];
  waiterExpired: boolean;
}

/** Something to do now. A token is `paced` for a retry that has had to wait. */
export type Request =
  | 'token'
  | 'paced-token'
  | 'probe'
  | 'probe-success'
  | 'probe-failure'
  | 'probe-ignored'
  | 'open'
  | 'isolate'
  | 'reset';

export interface Answer {
  /** Redis's time. */
  readonly now: number;
  readonly state: 'closed' | 'open' | 'half-open' | 'isolated';
  /** Counts the changes of state. */
  readonly term: number;
  readonly probeInMs: number;
  readonly paths: string;
  readonly tokens: number;
  readonly tokenInMs: number;
  readonly isWaitingUseless: boolean;
  readonly isGranted: boolean;
}

/** The five rules of the local budget and breaker, for a whole fleet. All times are Redis's own. */
export const SYNC = `${LUA_NOW}
local a = cjson.decode(ARGV[1])
local saved = redis.call('GET', KEYS[1])
local s = saved and cjson.decode(saved) or {
  state = a.wasIsolated and 'isolated' or 'closed', term = now, tokens = a.burst, at = now, traffic = 0,
  freeAt = 0, drainAt = 0, useless = false, failures = 0, since = 0, paths = '', refused = '*', probeAt = 0, ceiling = 0,
}
local granted = false

local function become(state)
  s.state, s.term, s.failures, s.paths = state, s.term + 1, 0, ''
end

local function open()
  local isFirst = s.state == 'closed'
  if isFirst then s.refused = s.paths == '' and '*' or s.paths end
  s.ceiling = isFirst and a.openMs or math.min(2 * s.ceiling, a.maxOpenMs)
  s.probeAt = now + math.max(a.openMs, s.ceiling * (1 + a.random) / 2)
  become('open')
end

-- About the last five seconds' calls. The bucket holds what they earn.
s.traffic = s.traffic * math.exp(math.min(0, s.at - now) / 5000)
s.at = now

-- A driver replays what it queued while offline, and those counts are stale.
if now <= a.notAfter then
  s.traffic = s.traffic + a.calls
  local capacity = math.max(a.burst, s.traffic * a.ratio)
  s.tokens = math.min(capacity, s.tokens + a.earned)
  s.useless = a.waiterExpired or (s.useless and s.tokens < a.burst)

  if a.hadSuccess then s.failures, s.paths = 0, '' end
  if a.failures > 0 then
    if s.failures == 0 then s.since = now end
    s.failures = s.failures + a.failures
    for _, path in ipairs(a.paths) do
      if s.paths ~= '*' and not s.paths:find(path, 1, true) then
        local isThird = select(2, s.paths:gsub(' ', '')) == 2
        s.paths = (path == '*' or isThird) and '*' or s.paths .. path .. ' '
      end
    end
    if a.minFailures > 0 and s.failures >= a.minFailures and now - s.since >= a.minDurationMs then
      if s.state == 'closed' then open()
      elseif s.refused ~= '*' then s.refused = '*' end
    end
  end

  local request = a.request
  local isProbing = s.state == 'half-open' and a.term == s.term
  if request == 'token' or request == 'paced-token' then
    local isPaced = request == 'paced-token' and not s.useless
    if (s.tokens >= 1 or now >= s.freeAt) and not (isPaced and now < s.drainAt) then
      granted = true
      if s.tokens >= 1 then s.tokens = s.tokens - 1 end
      s.freeAt = now + 500 * (1 + a.random)
      if isPaced then s.drainAt = math.max(s.drainAt, now - 2) + math.min(1000, 5000 / math.max(1, s.traffic) / 0.4) end
    end
  elseif request == 'probe' and s.state ~= 'closed' and s.state ~= 'isolated' and now >= s.probeAt then
    granted = true
    s.probeAt = now + a.maxOpenMs
    if s.state == 'open' then become('half-open') end
  elseif request == 'probe-success' and isProbing then become('closed')
  elseif request == 'probe-failure' and isProbing then open()
  elseif request == 'probe-ignored' and isProbing then s.probeAt = now
  elseif request == 'open' and s.state == 'closed' then open()
  elseif request == 'isolate' then become('isolated')
  elseif request == 'reset' then
    become('closed')
    s.tokens, s.useless = capacity, false
  end
end

redis.call('SET', KEYS[1], cjson.encode(s), 'PX', s.state == 'isolated' and 86400000 or math.ceil(600000 + a.maxOpenMs))
return cjson.encode({
  now = now, state = s.state, term = s.term, probeInMs = s.probeAt - now, paths = s.refused, tokens = s.tokens,
  tokenInMs = math.max(s.drainAt, s.tokens < 1 and s.freeAt or 0) - now, isWaitingUseless = s.useless, isGranted = granted,
})`;
