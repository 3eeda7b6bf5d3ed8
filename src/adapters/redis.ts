export { type RedisFleetOptions, redisFleet } from '../fleet/redis-fleet.js';
export type { RedisClient } from '../idempotency/stores/redis/client.js';
export { type RedisStoreOptions, redisStore } from '../idempotency/stores/redis/store.js';
