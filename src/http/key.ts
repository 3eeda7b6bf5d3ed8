import { aString, check, fail } from '../control/check.js';
import { uuid } from '../control/system.js';
import type { RequestDraft, RequestHeaders } from './draft.js';
import { type AutoKeyOptions, includesOrigin } from './options.js';

/** Finds a request's idempotency key in its headers, or puts there the one that the options call for. */
export function keyFor(
  { autoKey, idempotencyKey }: { readonly autoKey?: AutoKeyOptions; readonly idempotencyKey?: string },
  { method, headers }: Pick<RequestDraft<RequestHeaders>, 'method' | 'headers'>,
  origin?: string,
): { header: string; key: string | undefined; isGenerated: boolean } {
  const auto = autoKey && includesOrigin(autoKey.origins, origin) ? autoKey : undefined;
  const name = auto?.header ?? 'Idempotency-Key';
  let key = `${headers.get(name) || ''}`.trim() || idempotencyKey;
  const isGenerated = !key && !!auto && /^(POST|PATCH)$/i.test(method);
  if (isGenerated) {
    key = (auto.generate ?? uuid)();
    check('generate()', key, aString);
  }
  if (key) {
    // A missing id arrives as one of these words. As a key, it would make the server replay another order's answer.
    if (/^(undefined|null|NaN|\[object.*)$/.test(key)) fail(`${name} is "${key}"`);
    if (key !== (idempotencyKey ?? key)) fail(`${name} differs from idempotencyKey`);
    headers.set(name, key);
  }
  return { header: name, key, isGenerated };
}
