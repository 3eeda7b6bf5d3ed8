import type { IncomingMessage, ServerResponse } from 'node:http';
import { type contextSettings, RequestContext } from '../../server/context.js';
import { within } from '../../server/join.js';

/** Makes the context of a request on `node:http`, and ties it to the response. */
export function openContext(
  options: ReturnType<typeof contextSettings>,
  req: IncomingMessage,
  res: ServerResponse,
): RequestContext {
  const { method, headers } = req;
  const context = new RequestContext(options, method, (name) => headers[name], res);
  if (res.destroyed) context.close();
  else res.on('close', () => context.close());

  const { writeHead } = res;
  res.writeHead = (status: number, ...rest: unknown[]) => {
    if (context.mustMark(status) && !res.hasHeader('x-should-retry')) res.setHeader('x-should-retry', 'false');
    return Reflect.apply(writeHead, res, [status, ...rest]);
  };
  // The body's events come from the socket, outside the context, and a parser goes on to the handler from them.
  const { emit } = req;
  req.emit = (...args: unknown[]) => within(context, () => Reflect.apply(emit, req, args));
  return context;
}
