import { check } from '../control/check.js';
import { type Guard, guardFor } from '../engine/guard.js';
import { controlsOf, type PolicyControls } from '../engine/policy.js';
import type { PolicySettings } from '../engine/policy-options.js';
import { anOrigin, parseUrl } from './options.js';

/** An origin keeps its state until at least this many others have been called since, and at most twice as many. */
const GENERATION_SIZE = 5000;

/** What every HTTP client offers beside sending. */
export interface OriginControls {
  /** The state, counts and controls of one origin. Any URL of that origin will do. */
  policy(origin: string | URL): PolicyControls;
  /** Closes every origin's circuit and refills its budget. */
  reset(): void;
}

/** A guard for each origin in recent use. Two generations make a hit a single lookup, where an LRU list would reorder. */
export function guardsByOrigin(
  settings: PolicySettings,
): [guardOf: (origin: string) => Guard, controls: OriginControls] {
  let recent = new Map<string, Guard>();
  let older = recent;

  function guardOf(origin: string): Guard {
    let guard = recent.get(origin);
    if (guard) return guard;
    guard = older.get(origin) ?? guardFor({ name: origin, ...settings }, origin);
    if (recent.size >= GENERATION_SIZE) {
      const isolated = [...older].filter(([, { circuit }]) => circuit.probeAt === Infinity);
      older = new Map([...isolated, ...recent]);
      recent = new Map();
    }
    recent.set(origin, guard);
    return guard;
  }

  const controls: OriginControls = {
    policy(origin) {
      check('origin', origin, anOrigin);
      return controlsOf(() => guardOf((parseUrl(origin) as URL).origin));
    },
    reset() {
      for (const [, guard] of [...older, ...recent]) guard.reset();
    },
  };
  return [guardOf, controls];
}
