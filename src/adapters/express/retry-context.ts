import { contextSettings, EXPIRED, type RetryContext, type RetryContextOptions } from '../../server/context.js';
import { within } from '../../server/join.js';
import { openContext } from '../node/context.js';
import type { Middleware } from './idempotent.js';

declare module 'http' {
  interface IncomingMessage {
    /** Set by `retryContext`. */
    retryContext?: RetryContext;
  }
}

/** Makes the secondwind calls inside each request heed its deadline, and tells the caller when they have given up. */
export function retryContext(options?: RetryContextOptions): Middleware {
  const settings = contextSettings(options);
  return (req, res, next) => {
    const context = openContext(settings, req, res);
    req.retryContext = context;
    if (context.remainingMs) within(context, next);
    else res.writeHead(EXPIRED.status, EXPIRED.headers).end(EXPIRED.body);
  };
}
