import type { FastifyPluginCallback } from 'fastify';
import {
  contextSettings,
  EXPIRED,
  openNodeContext,
  type RetryContext,
  type RetryContextOptions,
} from '../../extend/index.js';
import { openPlugin } from './plugin.js';

declare module 'fastify' {
  interface FastifyRequest {
    /** Set by `retryContext`. */
    retryContext?: RetryContext;
  }
}

/** A plugin that makes the secondwind calls inside each request heed its deadline, and tells the caller when they have given up. */
export function retryContext(options?: RetryContextOptions): FastifyPluginCallback {
  const settings = contextSettings(options);
  return openPlugin((app) => {
    if (!app.hasRequestDecorator('retryContext')) app.decorateRequest('retryContext', undefined);
    app.addHook('onRequest', (request, reply, done) => {
      const context = openNodeContext(settings, request.raw, reply.raw);
      request.retryContext = context;
      if (context.remainingMs) context.run(done);
      else reply.code(EXPIRED.status).headers(EXPIRED.headers).send(EXPIRED.body);
    });
  });
}
