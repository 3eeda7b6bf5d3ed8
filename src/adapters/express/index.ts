export type { IdempotencyControls, IdempotentOptions, RetryContext, RetryContextOptions } from '../../extend/index.js';
export { outsideContext } from '../../extend/index.js';
export { idempotent, type Middleware } from './idempotent.js';
export { retryContext } from './retry-context.js';
