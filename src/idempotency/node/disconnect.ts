import type { IncomingMessage, ServerResponse } from 'node:http';

/**
 * Hides a client's disconnect from whatever is writing the response, since pipes and frameworks stop writing when they
 * see one, and the result would be lost. Returns a function that ends the pretence.
 */
export function hideDisconnect(res: ServerResponse, onDisconnect: () => void): () => void {
  const { emit } = res;
  let isHiding = true;
  let isClosed = false;

  function setClosed(value: boolean): void {
    res.destroyed = value;
    // What `res.closed`, and so `pipeline`, reads.
    Object.assign(res, { _closed: value });
  }

  res.emit = (event: string | symbol, ...args: unknown[]) => {
    if (event !== 'close' || !isHiding) return emit.call(res, event, ...args);
    isClosed = true;
    setClosed(false);
    onDisconnect();
    return emit.call(res, 'drain');
  };

  return () => {
    if (!isHiding) return;
    isHiding = false;
    if (!isClosed) return;
    setClosed(true);
    emit.call(res, 'close');
  };
}

/** A client that has only closed its sending side has left too: Node then closes the other. */
export const hasLeft = ({ socket }: IncomingMessage, res: ServerResponse): boolean =>
  res.destroyed || socket?.destroyed || socket?.readableEnded;

/**
 * Keeps a body that has arrived whole readable after its client has left. Node would discard it, and body parsers skip
 * a request whose socket has closed, so the handler would run without it. Returns a function that ends the pretence.
 */
export function keepBodyReadable(req: IncomingMessage): () => void {
  const { socket, destroy } = req;
  let heldArgs: [Error?] | undefined;
  const pretendOpen = (): void => {
    Object.defineProperty(socket, 'readable', { value: true, configurable: true, writable: true });
  };
  socket
    .prependListener('end', pretendOpen)
    .prependListener('error', pretendOpen)
    .prependListener('close', pretendOpen);
  req.destroy = (...args) => {
    if (!socket.destroyed || req.readableEnded) return destroy.apply(req, args);
    heldArgs = args;
    return req;
  };
  return () => {
    socket.off('end', pretendOpen).off('error', pretendOpen).off('close', pretendOpen);
    Reflect.deleteProperty(socket, 'readable');
    req.destroy = destroy;
    if (heldArgs) req.destroy(...heldArgs);
  };
}
