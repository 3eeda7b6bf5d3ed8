export { createIdempotency, type Idempotency, type IdempotencyOptions, type KeyedCall } from './create-idempotency.js';
export { IdempotencyError, type IdempotencyProblem } from './errors.js';
export type { Scope } from './identity.js';
export type { IdempotencyContext, ProtocolOptions } from './options.js';
export type { IdempotencyStore, RecordUpdate, StoredRecord } from './store.js';
export { type MemoryStoreOptions, memoryStore } from './stores/memory.js';
