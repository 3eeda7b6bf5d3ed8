export { createIdempotency, type Idempotency, type IdempotencyOptions, type KeyedCall } from './create-idempotency.js';
export { IdempotencyError, type IdempotencyProblem } from './errors.js';
export type { IdempotencyEvent } from './events.js';
export type { Scope, ScopePart } from './identity.js';
export type { IdempotencyContext, ProtocolOptions } from './options.js';
export type { IdempotencyControls } from './protocol.js';
export type {
  Awaitable,
  ClaimAnswer,
  IdempotencyStore,
  Isolation,
  RecordStore,
  RecordUpdate,
  StoreCaller,
  StoredRecord,
  TransactionOptions,
  TransactionStore,
  UnsettledKey,
} from './store.js';
export { type MemoryStoreOptions, memoryStore } from './stores/memory.js';
