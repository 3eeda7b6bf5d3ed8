import { aFunction, check, type Rule, withOptions } from '../control/check.js';
import { ignore } from '../control/observe.js';
import { aPartition, Partitions } from '../dependency/partitions.js';
import { runCall } from '../engine/loop.js';
import { policySettings } from '../engine/policy-options.js';
import type { RequestDraft, RequestHeaders } from './draft.js';
import type { HttpExchange } from './exchange.js';
import { HttpTransport } from './http-transport.js';
import { HTTP_RULES, type HttpSettings } from './options.js';
import { type OriginControls, Origins } from './origins.js';

/** What the requests of one HTTP client share. */
export interface HttpClient {
  readonly controls: OriginControls;
  /** Gives the exchange's response, or what `fallback` or `reconcile` gave. It throws at once for a wrong option or key. */
  send<Head extends RequestHeaders, Answer>(exchange: HttpExchange<Head, Answer>, overrides?: object): Promise<Answer>;
}

function withPartitionOf(request: RequestDraft<RequestHeaders, unknown>, settings: HttpSettings): HttpSettings {
  if (typeof settings.partition !== 'function') return settings;
  const partition = settings.partition(request) ?? '';
  check('partition()', partition, aPartition);
  return Object.assign({}, settings, { partition });
}

/** Checks an HTTP client's options, and keeps a budget and a breaker for each origin. `ownRules` check any further options. */
export function createHttpClient(options?: object, ownRules?: Readonly<Record<string, Rule>>): HttpClient {
  const policy = policySettings(options, { ...HTTP_RULES, ...ownRules });
  const requestRules = { body: aFunction, ...policy.callRules, ...HTTP_RULES };
  const partitions = new Partitions();
  const origins = new Origins(policy);
  return {
    controls: origins.controls,
    send(exchange, overrides) {
      const { request, place: given } = exchange;
      // The call may be refused before any attempt awaits it.
      if (request.body instanceof Promise) request.body.catch(ignore);
      const { dependency, calls, place } = origins.find(given ?? request.url);
      const settings = withPartitionOf(request, withOptions(calls, overrides, requestRules, 'retry.'));
      return runCall(
        settings,
        new HttpTransport(exchange, settings, place),
        partitions.deskOf(dependency),
      ) as Promise<never>;
    },
  };
}
