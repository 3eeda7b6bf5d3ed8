import type { IncomingMessage } from 'node:http';
import type { Fields } from '../../classify/verdict.js';

const listeners = new WeakMap<IncomingMessage, () => void>();
const watchedLayers = new WeakSet<object>();

/**
 * Calls `listener` if a later handler of this request throws or passes an error on. Express shows errors only to
 * middleware mounted after the handler, so this wraps the method by which its router calls each one.
 */
export function onRouterError(req: IncomingMessage, listener: () => void): void {
  const app: Fields | undefined = (req as Fields).app;
  // Express 4, then Express 5.
  const layer: Fields | undefined = (app?._router ?? app?.router)?.stack[0];
  if (!layer) return;
  listeners.set(req, listener);
  const prototype = Object.getPrototypeOf(layer);
  if (watchedLayers.has(prototype)) return;
  watchedLayers.add(prototype);
  const method = 'handleRequest' in prototype ? 'handleRequest' : 'handle_request';
  const handle = prototype[method];
  prototype[method] = function (request: IncomingMessage, response: unknown, next: (error?: unknown) => void) {
    const onError = listeners.get(request);
    const watchedNext = (error?: unknown): void => {
      if (error && error !== 'route' && error !== 'router') onError?.();
      next(error);
    };
    return handle.call(this, request, response, onError ? watchedNext : next);
  };
}
