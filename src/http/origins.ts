import { check } from '../control/check.js';
import { type Guard, guardFor } from '../engine/guard.js';
import { Controls, type PolicyControls } from '../engine/policy.js';
import type { PolicySettings } from '../engine/policy-options.js';
import { anOrigin, type Place, parseUrl } from './options.js';

/** An origin keeps its state until at least this many others have been called since, and at most twice as many. */
const GENERATION_SIZE = 5000;

/** What every HTTP client offers beside sending. */
export interface OriginControls {
  /** The state, counts and controls of one origin. Any URL of that origin will do. */
  policy(origin: string | URL): PolicyControls;
  /** Closes every origin's circuit and refills its budget. */
  reset(): void;
}

/** Finds the state that a request shares with others. */
export type Route = (url: string | URL) => [guard: Guard, place: Place | undefined];

function originOf(target: unknown): string {
  const url = parseUrl(target as string);
  check('a target', target, (value) => (anOrigin(value) || url?.href !== `${url?.origin}/`) && 'an HTTP origin alone');
  return (url as URL).origin;
}

/** A guard for each origin in recent use. Two generations make a hit a single lookup, where an LRU list would reorder. */
export function guardsByOrigin({ targets, ...settings }: PolicySettings): [route: Route, controls: OriginControls] {
  const originsOf =
    typeof targets === 'function'
      ? () => {
          const list = targets();
          return list?.map?.(originOf) ?? list;
        }
      : targets?.map(originOf);
  const replicated = originsOf && guardFor({ ...settings, targets: originsOf });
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

  /** Only a relative URL, or one of a target's own, goes to the targets: a third party's is never rerouted. */
  const route: Route = (text) => {
    // undici gives a bare origin, and parsing it would be a third of its call's cost.
    const known = !replicated && recent.get(text as string);
    if (known && text) return [known, { origin: text as string, pathname: '/' }];
    const replicas = replicated?.replicaSet?.refresh();
    const url = parseUrl(text, replicas && ((replicas[0]?.target as string | undefined) ?? 'about:'));
    const isReplicated = replicas && (!url || replicas.some(({ target }) => target === url.origin));
    return [isReplicated ? (replicated as Guard) : guardOf(url?.origin ?? ''), url];
  };

  const controls: OriginControls = {
    policy(origin) {
      check('origin', origin, anOrigin);
      return new Controls(() => route(origin)[0]);
    },
    reset() {
      for (const [, guard] of [...older, ...recent]) guard.reset();
      replicated?.reset();
    },
  };
  return [route, controls];
}
