import type { ServerResponse } from 'node:http';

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
