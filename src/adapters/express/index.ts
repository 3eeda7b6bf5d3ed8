export type { IdempotentOptions } from '../../idempotency/http/options.js';
export { idempotent } from './idempotent.js';
