import { BUDGET_DEFAULTS } from '../control/budget.js';
import { ROUTES_IN_OUTAGE } from '../control/circuit.js';
import { LUA_NOW } from '../idempotency/stores/redis/client.js';
import { type Batch, CROWD, type Evidence, FLEET_VERSION, MOST_MEMBERS } from './evidence.js';

export type Order = 'isolate' | 'reset';

/** What a member sends to Redis. */
export interface Message extends Batch {
  readonly id: string;
  /** A driver replays what it queued while offline, so Redis ignores a message that comes after this. */
  readonly notAfter: number;
  /** Restores an isolation that Redis has lost. */
  readonly wasIsolated: boolean;
  readonly order: Order | undefined;
  /** Asks for the turn to probe, which is given if no one has taken it for so long. */
  readonly probeGapMs: number | undefined;
}

export interface Answer {
  readonly isIsolated: boolean;
  readonly hasTurn: boolean;
  readonly evidence: Evidence;
}

/** Counts fade by a factor of e in this time, and a member's is dropped once it is negligible. */
const FADE_MS = 5000;
const NEGLIGIBLE = 0.05;
const RUN_TTL_MS = 60_000;
const TTL_MS = 600_000;
const ISOLATION_TTL_MS = 86_400_000;

/**
 * Adds a batch to the evidence and gives all of it back. It stores and forgets, and the members do the judging.
 *
 * The evidence is one field of a version 1 value, which release 0.1.0 carries along unread. Both releases keep an
 * isolation in that value's `state`, so it holds throughout a rolling upgrade or a rollback.
 */
export const SYNC = `${LUA_NOW}
local message = cjson.decode(ARGV[1])
local saved = redis.call('GET', KEYS[1])
local value = saved and cjson.decode(saved) or {
  state = message.wasIsolated and 'isolated' or 'closed', term = now, tokens = ${BUDGET_DEFAULTS.burst}, at = now,
  traffic = 0, freeAt = 0, drainAt = 0, useless = false, failures = 0, since = 0, paths = '', refused = '*',
  probeAt = 0, ceiling = 0,
}
local evidence = value.v${FLEET_VERSION} or {
  at = now, successes = 0, retries = {}, runs = {}, succeededAt = 0, resetAt = 0, probers = {}, probedAt = 0,
}
local hasTurn = false

local function size(entries)
  local count = 0
  for _ in pairs(entries) do count = count + 1 end
  return count
end

local function slotIn(members)
  return (members[message.id] or size(members) < ${MOST_MEMBERS}) and message.id or '${CROWD}'
end

local function forget()
  local kept = math.exp(math.min(0, evidence.at - now) / ${FADE_MS})
  evidence.at = now
  evidence.successes = evidence.successes * kept
  for id, count in pairs(evidence.retries) do
    evidence.retries[id] = count * kept > ${NEGLIGIBLE} and count * kept or nil
  end
  for id, run in pairs(evidence.runs) do
    if now - run.lastAt > ${RUN_TTL_MS} then evidence.runs[id] = nil end
  end
end

local function addRetries()
  local isRefundToCrowd = message.retries < 0 and not evidence.retries[message.id]
  local id = isRefundToCrowd and '${CROWD}' or slotIn(evidence.retries)
  local count = (evidence.retries[id] or 0) + message.retries
  evidence.retries[id] = count > 0 and count or nil
end

local function addFailures()
  local id = slotIn(evidence.runs)
  local run = evidence.runs[id] or { failures = 0, firstAt = now, routes = {} }
  run.failures, run.lastAt = run.failures + message.failures, now
  for _, route in ipairs(message.routes) do
    if size(run.routes) < ${ROUTES_IN_OUTAGE} then run.routes[route] = true end
  end
  evidence.runs[id] = run
end

-- A member that has had a turn holds no one back again, or a busy one with a broken path would take every turn.
local function takeTurn()
  hasTurn = now - evidence.probedAt >= message.probeGapMs
  if not hasTurn or evidence.probers[message.id] then return end
  if size(evidence.probers) >= ${MOST_MEMBERS} then evidence.probers = {} end
  evidence.probers[message.id], evidence.probedAt = true, now
end

local function obey()
  value.state, value.term = message.order == 'isolate' and 'isolated' or 'closed', value.term + 1
  value.failures, value.paths = 0, ''
  if message.order == 'reset' then evidence.retries, evidence.runs, evidence.resetAt = {}, {}, now end
end

forget()
if now <= message.notAfter then
  if message.order then obey() end
  evidence.successes = evidence.successes + message.successes
  if message.hadSuccess then evidence.runs, evidence.probers, evidence.succeededAt = {}, {}, now end
  if message.retries ~= 0 then addRetries() end
  if message.failures > 0 then addFailures() end
  if message.probeGapMs then takeTurn() end
end

local isIsolated = value.state == 'isolated'
value.v${FLEET_VERSION} = evidence
redis.call('SET', KEYS[1], cjson.encode(value), 'PX', isIsolated and ${ISOLATION_TTL_MS} or ${TTL_MS})
return cjson.encode({ isIsolated = isIsolated, hasTurn = hasTurn, evidence = evidence })`;
