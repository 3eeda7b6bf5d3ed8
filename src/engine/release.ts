import { isResponse } from '../classify/status.js';
import type { Fields } from '../classify/verdict.js';

/** The response that a value is, or that an error holds. */
export function responseIn(result: unknown): Fields | undefined {
  try {
    const response = (result as Fields | undefined)?.response ?? result;
    return response !== result || isResponse(response) ? response : undefined;
  } catch {
    // A getter that throws hides what lies behind it, and nothing more.
  }
}

/** Frees the socket behind a discarded `Response`, or an error that holds one, without reading or waiting. */
export async function release(discarded: unknown): Promise<void> {
  try {
    const response = responseIn(discarded);
    // node-fetch's body is a Node stream.
    if (isResponse(response)) await (response.body?.cancel?.() ?? (response as Fields).body?.destroy());
  } catch {
    // A hook is reading the body, or the connection is already gone.
  }
}
