import type { UnsettledKey } from '../store.js';

export const oldest = (keys: UnsettledKey[], limit: number): UnsettledKey[] =>
  keys.sort((one, other) => other.ageMs - one.ageMs).slice(0, limit);
