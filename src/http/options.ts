import { aBoolean, aCount, aFunction, aString, listOf, type Rule, type Rules, withOptions } from '../control/check.js';
import { aPartition } from '../dependency/partitions.js';
import type { Settings } from '../engine/options.js';
import type { BodyOption, DraftHook } from './draft.js';

/** Names servers that honour idempotency keys. */
export interface AutoKeyOptions {
  /** Such as `https://api.example.com`. */
  origins: readonly string[];
  /** Default `Idempotency-Key`. */
  header?: string;
  /** Default: a UUID. */
  generate?: () => string;
}

/** Options that every HTTP client takes. */
export interface HttpOptions {
  /** Adds a key to each POST and PATCH to these origins that lacks one, which makes it safe to retry. Default off. */
  autoKey?: AutoKeyOptions;
  /** Statuses by which the server promises that it did nothing. Default `[421, 425]`. */
  notAppliedStatuses?: readonly number[];
  /** Sends `x-deadline-ms` and `x-retry-attempt`, to every origin or to those listed. Default false. */
  propagate?: boolean | readonly string[];
}

export type HttpSettings = Settings & Readonly<HttpOptions & DraftHook<unknown, unknown> & BodyOption<unknown>>;

/** Where a request goes. */
export type Place = Pick<URL, 'origin' | 'pathname'>;

export const HTTP_RULES: Rules<HttpOptions & DraftHook & { partition: unknown }> = {
  partition: (value) => {
    const expected = aFunction(value) && aPartition(value);
    return expected && `${expected}, or a function of the request`;
  },
  beforeRetry: aFunction,
  autoKey(value) {
    const rules: Rules<AutoKeyOptions> = { origins: listOf(anOrigin), header: aString, generate: aFunction };
    return (
      !withOptions<Partial<AutoKeyOptions>>({}, value as object, rules, 'autoKey.').origins && 'an object with origins'
    );
  },
  notAppliedStatuses: /* @__PURE__ */ listOf(aCount),
  propagate: (value) => aBoolean(value) && listOf(anOrigin)(value) && 'a boolean or an array of origins',
};

/** Parses a URL as fetch would, against the page's own. */
export function parseUrl(url: string | URL, base: string | undefined = globalThis.location?.href): URL | undefined {
  try {
    return new URL(url, base);
  } catch {
    // The client reports it, or is a mock that takes it.
  }
}

export const anOrigin: Rule = (value) =>
  !(/^\s*https?:\/*[^/*]+(\/|$)/i.test(value as string) && parseUrl(value as string)) && 'an HTTP URL';

export const includesOrigin = (origins: readonly string[], origin: string | undefined): boolean =>
  origins.some((listed) => listed === origin || parseUrl(listed)?.origin === origin);
