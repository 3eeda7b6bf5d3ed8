export type { Embedded, Pool, Queryable } from '../idempotency/stores/postgres/drivers.js';
export { type PostgresStore, type PostgresStoreOptions, postgresStore } from '../idempotency/stores/postgres/store.js';
