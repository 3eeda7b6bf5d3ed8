// All that an adapter for a client needs. It uses web-standard APIs alone.
export { classify } from '../classify/classify.js';
export { type Classification, type Fields, PERMANENT } from '../classify/verdict.js';
export {
  aBoolean,
  aCount,
  aFunction,
  aString,
  check,
  fail,
  isObject,
  listOf,
  type Rule,
  type Rules,
  withOptions,
} from '../control/check.js';
export { ignore, observe } from '../control/observe.js';
export { wallTime } from '../control/system.js';
export type { PolicyStats } from '../dependency/stats.js';
export type { Past } from '../engine/call.js';
export { type Client, type ClientKind, createClient } from '../engine/client.js';
export { PermanentError } from '../engine/errors.js';
export type { PolicyEvent } from '../engine/events.js';
export { explain, explanationHeader, shareExplanation } from '../engine/explain.js';
export { endsRetries } from '../engine/explanation.js';
export { CALL_RULES, type CommonOptions, DEFAULTS, type Settings } from '../engine/options.js';
export type { PolicyControls } from '../engine/policy.js';
export type { PolicyOptions, RunOptions } from '../engine/policy-options.js';
export { type AttemptReport, runOneAttempt } from '../engine/single-attempt.js';
export { type Attempt, NotSent, type Progress, type Safety, type Transport } from '../engine/transport.js';
export { isStream, snapshot } from '../http/body.js';
export { createHttpClient, type HttpClient } from '../http/client.js';
export type { Body, BodyOption, DraftHook, RequestDraft, RequestHeaders, RequestPartition } from '../http/draft.js';
export type { HttpExchange } from '../http/exchange.js';
export { keyFor } from '../http/key.js';
export { type MethodTraits, traitsOf } from '../http/methods.js';
export { type HttpOptions, type Place, parseUrl } from '../http/options.js';
export type { OriginControls } from '../http/origins.js';
