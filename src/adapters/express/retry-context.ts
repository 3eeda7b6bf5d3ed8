import {
  contextSettings,
  EXPIRED,
  openNodeContext,
  type RetryContext,
  type RetryContextOptions,
} from '../../extend/index.js';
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
    const context = openNodeContext(settings, req, res);
    req.retryContext = context;
    if (context.remainingMs) context.run(next);
    else res.writeHead(EXPIRED.status, EXPIRED.headers).end(EXPIRED.body);
  };
}
