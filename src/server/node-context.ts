import type { IncomingMessage, ServerResponse } from 'node:http';
import { type ContextSettings, openContext, type RequestContext } from './context.js';

/** Makes the context of a request on `node:http`, and ties it to the response. */
export function openNodeContext(options: ContextSettings, req: IncomingMessage, res: ServerResponse): RequestContext {
  const { method, headers } = req;
  const context = openContext(options, method, (name) => headers[name], res);
  if (res.destroyed) context.close();
  else res.on('close', () => context.close());

  const { writeHead } = res;
  res.writeHead = (status: number, ...rest: unknown[]) => {
    if (context.mustMark(status) && !res.hasHeader('x-should-retry')) res.setHeader('x-should-retry', 'false');
    return Reflect.apply(writeHead, res, [status, ...rest]);
  };
  // The body's events come from the socket, outside the context, and a parser goes on to the handler from them.
  const { emit } = req;
  req.emit = (...args: unknown[]) => context.run(() => Reflect.apply(emit, req, args));
  return context;
}
