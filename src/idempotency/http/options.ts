import { aBoolean, aCount, aFunction, aString, check, fail, type Rule } from '../../control/check.js';
import type { Reconciliation } from '../../engine/options.js';
import type { Scope } from '../identity.js';
import { type ProtocolOptions, type ProtocolSettings, protocolSettings } from '../options.js';

/** Options of `idempotent`. `Req` is the framework's request, or Hono's context. */
export interface IdempotentOptions<Req, Tx = unknown> extends ProtocolOptions<Tx> {
  /** Gives the caller's identity, so that one caller's key never replays another's response. Required. */
  scope: ((request: Req) => Scope | PromiseLike<Scope>) | 'single-tenant';
  /** Refuses a POST or PATCH that has no key. Default false. */
  required?: boolean;
  /** The header that holds the key. Default `Idempotency-Key`. */
  header?: string;
  /** Runs the handler in the transaction that holds its record. The response waits for the commit. Default false. */
  transact?: boolean;
  /** A larger keyed request gets 413. Default 16 MiB. */
  maxBodyBytes?: number;
  /** Finds out, after an unknown outcome, whether the request was applied. `key` is the derived key that it had. */
  recover?: (crash: { key: string; request: Req }) => Reconciliation<Response> | PromiseLike<Reconciliation<Response>>;
}

type Defaulted = 'required' | 'header' | 'transact' | 'maxBodyBytes';
export type HttpSettings<Req> = ProtocolSettings &
  IdempotentOptions<Req> &
  Required<Pick<IdempotentOptions<Req>, Defaulted>>;

const aScope: Rule = (value) =>
  value !== 'single-tenant' && aFunction(value) && "a function that gives the caller's identity, or 'single-tenant'";

export function httpSettings<Req>(options: IdempotentOptions<Req, unknown>): HttpSettings<Req> {
  const defaults = { required: false, header: 'Idempotency-Key', transact: false, maxBodyBytes: 16 * 2 ** 20 };
  const rules = {
    scope: aScope,
    required: aBoolean,
    header: aString,
    transact: aBoolean,
    maxBodyBytes: aCount,
    recover: aFunction,
  };
  const settings = protocolSettings<HttpSettings<Req>>(options, defaults, rules);
  check('scope', settings.scope, aScope);
  if (settings.isolation && !settings.transact) fail('isolation needs transact: true');
  return { ...settings, header: settings.header.trim().toLowerCase() };
}
