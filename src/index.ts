export { classify, isTransient } from './classify/classify.js';
export type { Classification } from './classify/verdict.js';
export type { Jitter } from './control/backoff.js';
export type { Breaker, BreakerFactory, BreakerOptions, OpeningOptions } from './control/breaker.js';
export type { Budget, BudgetFactory, BudgetOptions, Outcome } from './control/budget.js';
export type { CircuitState } from './control/circuit.js';
export { type RateBreakerOptions, rateBreaker } from './control/rate-breaker.js';
export type { Clock, Environment, Random } from './control/system.js';
export { type WindowBudgetOptions, windowBudget } from './control/window-budget.js';
export type { Fleet } from './dependency/fleet.js';
export type { HedgeOptions } from './dependency/hedging.js';
export type { SharedOptions } from './dependency/options.js';
export type { Counts, DependencyEvent, PolicyStats, TargetStats } from './dependency/stats.js';
export {
  CircuitOpenError,
  DeadlineError,
  OverloadError,
  PermanentError,
  type SecondwindError,
  type SecondwindErrorOptions,
  TimeoutError,
  TransientError,
  type TransientErrorOptions,
} from './engine/errors.js';
export type { CallEvent, PolicyEvent } from './engine/events.js';
export { explain } from './engine/explain.js';
export type { AttemptRecord, Explanation, Reason } from './engine/explanation.js';
export type {
  AttemptContext,
  CommonOptions,
  FailedAttempt,
  Fallback,
  Operation,
  Reconciliation,
  RetryAdvice,
  RetryOptions,
} from './engine/options.js';
export { createPolicy, type Policy, type PolicyControls } from './engine/policy.js';
export type { FallbackOption, PartitionOption, PolicyOptions, RunOptions } from './engine/policy-options.js';
export { retry } from './engine/retry.js';
export { createFetch, type RetryFetch } from './http/create-fetch.js';
export type { RequestDraft, RequestPartition, RetryRequest } from './http/draft.js';
export type { FetchOptions, FetchRetryOptions, RetryRequestInit } from './http/fetch-options.js';
export type { AutoKeyOptions } from './http/options.js';
export type { OriginControls } from './http/origins.js';
