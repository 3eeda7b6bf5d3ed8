import type { MiddlewareHandler } from 'hono';
import {
  contextSettings,
  EXPIRED,
  openContext,
  type RetryContext,
  type RetryContextOptions,
} from '../../extend/index.js';

declare module 'hono' {
  interface ContextVariableMap {
    /** Set by `retryContext`. */
    retryContext: RetryContext | undefined;
  }
}

/** Makes the secondwind calls inside each request heed its deadline, and tells the caller when they have given up. */
export function retryContext(options?: RetryContextOptions): MiddlewareHandler {
  const settings = contextSettings(options);
  return async (c, next) => {
    const { method, headers, signal } = c.req.raw;
    const progress = { headersSent: false, writableEnded: false };
    const context = openContext(settings, method, (name) => headers.get(name), progress);
    if (!context.remainingMs) return c.body(EXPIRED.body, EXPIRED.status, EXPIRED.headers);
    const close = (): void => context.close();
    c.set('retryContext', context);
    if (signal.aborted) close();
    signal.addEventListener('abort', close);
    try {
      await context.run(next);
    } finally {
      progress.headersSent = progress.writableEnded = true;
      signal.removeEventListener('abort', close);
      close();
    }
    if (context.mustMark(c.res.status) && !c.res.headers.has('x-should-retry')) c.header('x-should-retry', 'false');
  };
}
