import { parseUrl } from '../../extend/client.js';

const MOST_HOPS = 1000;

/** fetch follows a redirect with a new request. This remembers where writes were sent on, to know that one for what it is. */
export class Hops {
  readonly #urls = new Set<string>();

  expect(location: unknown, from: string): void {
    const url = typeof location === 'string' && parseUrl(location, from);
    if (url) this.#urls.add(url.origin + url.pathname + url.search);
    if (this.#urls.size > MOST_HOPS) this.#urls.delete(this.#urls.values().next().value as string);
  }

  follows(url: string): boolean {
    return this.#urls.size > 0 && this.#urls.delete(url);
  }
}
