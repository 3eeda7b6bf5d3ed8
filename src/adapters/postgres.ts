export { type PostgresStore, type PostgresStoreOptions, postgresStore } from '../idempotency/stores/postgres/store.js';
