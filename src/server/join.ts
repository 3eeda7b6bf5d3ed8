import { AsyncLocalStorage } from 'node:async_hooks';
import { registry } from '../engine/explain.js';
import type { Settings } from '../engine/options.js';

/** Changes the settings of each call that is made within it. */
export interface Ambient {
  fit(settings: Settings): Settings;
}

let storage: AsyncLocalStorage<Ambient | undefined> | undefined;

/** Runs `work` so that every secondwind call made within it, by any copy of the library, joins `ambient`. */
export function within<T>(ambient: Ambient, work: () => T): T {
  if (!storage) {
    const own = new AsyncLocalStorage<Ambient | undefined>();
    // Another copy may have a context of its own.
    const { join } = registry();
    registry().join = (settings) => own.getStore()?.fit(settings) ?? join?.(settings) ?? settings;
    storage = own;
  }
  return storage.run(ambient, work);
}

/** Runs work that belongs to no one request, such as a cache fill that several await. Its calls join no context. */
export const outsideContext = <T>(work: () => T): T => (storage ? storage.run(undefined, work) : work());
