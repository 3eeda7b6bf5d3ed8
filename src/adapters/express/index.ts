export type { IdempotentOptions } from '../../idempotency/http/options.js';
export type { IdempotencyControls } from '../../idempotency/protocol.js';
export type { RetryContext, RetryContextOptions } from '../../server/context.js';
export { outsideContext } from '../../server/join.js';
export { idempotent } from './idempotent.js';
export { retryContext } from './retry-context.js';
