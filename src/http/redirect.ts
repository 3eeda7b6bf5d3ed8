import { fail } from '../control/check.js';
import { release } from '../engine/release.js';
import { isStream } from './body.js';
import { type FetchInput, type Send, urlOf } from './fetch-options.js';
import { anOrigin } from './options.js';

/**
 * Whether fetch shows us a redirect that it was told not to follow. Node, Bun and Deno do.
 * Browsers hide it, but their errors never prove that nothing was sent, so there is nothing to lose.
 */
export const canSeeRedirects = (): boolean => !!globalThis.process?.versions?.node && !globalThis.document;

/** The request that the Fetch standard sends after a redirect. fetch follows any further ones by itself. */
function redirected(from: string, status: number, location: string, init: RequestInit): [string, RequestInit] {
  // A header's bytes arrive as Latin-1, and must not be encoded again as UTF-8.
  const url = new URL(location.replace(/[\x80-\xff]/g, escape), from);
  const headers = new Headers(init.headers);
  const becomesGet = status === 303 || (status < 303 && /^POST$/i.test(init.method as string));
  if (anOrigin(url) || url.username || (!becomesGet && isStream(init.body))) fail('cannot follow the redirect');
  for (const [name] of [...headers]) {
    const describesBody = /^content-(encoding|language|location|type|length)$/.test(name);
    const isForOrigin = /^((proxy-)?authorization|cookie|host)$/.test(name);
    if ((becomesGet && describesBody) || (isForOrigin && url.origin !== new URL(from).origin)) headers.delete(name);
  }
  return [url.href, { ...init, headers, ...(becomesGet && { method: 'GET', body: null }) }];
}

/** fetch reports a refusal after a redirect just as it does a refused request, so we take the first hop ourselves. */
export async function sendWatchingRedirect(
  send: Send,
  input: FetchInput,
  init: RequestInit,
  onRedirect: () => void,
): Promise<Response> {
  const response = await send(input, Object.assign({}, init, { redirect: 'manual' as const }));
  const location = /30[12378]/.test(`${response.status}`) && response.headers.get('location');
  if (!location) return response;
  onRedirect();
  release(response);
  const final = await send(...redirected(urlOf(input), response.status, location, init));
  return Object.defineProperty(final, 'redirected', { value: true });
}
