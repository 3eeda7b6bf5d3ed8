import { isResponse } from '../classify/status.js';
import type { Fields } from '../classify/verdict.js';

/** Frees the socket behind a discarded `Response`, or an error that holds one, without reading or waiting. */
export async function release(discarded: unknown): Promise<void> {
  try {
    const response = (discarded as Fields | undefined)?.response ?? discarded;
    // node-fetch's body is a Node stream.
    if (isResponse(response)) await (response.body?.cancel?.() ?? (response as Fields).body?.destroy());
  } catch {
    // A hook is reading the body, or the connection is already gone.
  }
}
