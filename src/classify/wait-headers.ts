import { wallTime } from '../control/system.js';
import type { Fields } from './verdict.js';

/** Gives a header's value, trimmed and in lower case, or '' if it is absent. */
export type HeaderReader = (name: string) => string;

/** Reads a `Headers`, gRPC metadata or a plain object. */
export const headerReader =
  (headers: Fields): HeaderReader =>
  (name) => {
    const value =
      headers.get?.(name) ?? headers[Object.keys(headers).find((key) => key.toLowerCase() === name) as string];
    return `${value ?? ''}`.trim().toLowerCase();
  };

/** NaN for junk. A header that was sent twice arrives as "5, 5". */
const numberIn = (text: string): number => Number(/^[\d.]+(?=,|$)/.exec(text)?.[0]);

/** NaN for junk. Left to itself, `Date.parse` takes "-1" for a date, "50" for 1950, and asctime for local time. */
const dateIn = (text: string): number =>
  Date.parse(/:\d\d:/.test(text) ? text.replace(/-([0-7]\d )/, '-20$1').replace(/ \d+$/, '$& gmt') : '');

export const isQuotaSpent = (header: HeaderReader): boolean =>
  (header('x-ratelimit-remaining') || header('ratelimit-remaining')) === '0';

/** A reset this large is a time, and not a wait. */
const EPOCH_SECONDS = 1e9;
const EPOCH_MS = 1e12;
/** Hundreds of digits would read as Infinity. */
const LONGEST_WAIT_MS = 1e15;

/** The wait that a response asks for, from the first header that holds a usable one. */
export function serverWaitMs(header: HeaderReader, isThrottled: boolean): number | undefined {
  // Clocks differ, so a date is measured against the server's own.
  const until = (at: number): number => at && at - (dateIn(header('date')) || wallTime());
  const quotaWaits = header('ratelimit')
    .split(',', 64)
    .map((quota) => (/\b[ra]=0/.test(quota) && Number(/\b[tw]=(\d+)/.exec(quota)?.[1])) || -1);
  const reset = numberIn(
    isThrottled || isQuotaSpent(header) ? header('x-ratelimit-reset') || header('ratelimit-reset') : '',
  );
  const wait = [
    ...['retry-after-ms', 'x-ms-retry-after-ms', 'x-amz-retry-after', 'grpc-retry-pushback-ms']
      .map(header)
      .map(numberIn),
    numberIn(header('retry-after')) * 1000,
    until(dateIn(header('retry-after'))),
    Math.max(...quotaWaits) * 1000,
    reset > EPOCH_SECONDS ? until(reset > EPOCH_MS ? reset : reset * 1000) : reset * 1000,
  ].find((ms) => ms >= 0);
  return wait && Math.min(wait, LONGEST_WAIT_MS);
}

/** For how long a success says that its quota is spent. On a success `Retry-After` is about polling, so it does not count. */
export function quotaWaitMs(headers: Fields): number | undefined {
  const header = headerReader(headers);
  return serverWaitMs((name) => (name.includes('retry') ? '' : header(name)), false);
}
