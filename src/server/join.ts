import { AsyncLocalStorage } from 'node:async_hooks';
import { type Inbound, registry } from '../engine/registry.js';

/** Gives the inbound request that a call should join, unless that has been answered. */
type FindInbound = () => Inbound | undefined;

/** Made only once `retryContext` is used, since it slows every promise in the process. */
let storage: AsyncLocalStorage<FindInbound | undefined> | undefined;

/** Runs `work` so that every secondwind call made within it, by any copy of the library, joins what `find` gives. */
export function within<T>(find: FindInbound, work: () => T): T {
  if (!storage) {
    const own = new AsyncLocalStorage<FindInbound | undefined>();
    // Another copy may have a context of its own.
    const { findInbound } = registry();
    registry().findInbound = () => own.getStore()?.() ?? findInbound?.();
    storage = own;
  }
  return storage.run(find, work);
}

/** Runs work that belongs to no one request, such as a cache fill that several await. Its calls join no context. */
export const outsideContext = <T>(work: () => T): T => (storage ? storage.run(undefined, work) : work());
