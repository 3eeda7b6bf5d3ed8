import { aFunction, type Rule, withOptions } from '../control/check.js';
import type { Guard } from '../engine/guard.js';
import { callRules, POLICY_RULES, policySettings } from '../engine/policy-options.js';
import { HTTP_RULES, type HttpSettings } from './options.js';
import { guardsByOrigin, type OriginControls, type Route } from './origins.js';

/** Lays a request's `retry` options over those of its origin. */
export type SettingsFor = (guard: Guard, overrides: object | undefined) => HttpSettings;

/** Checks an HTTP client's options, and makes what its requests share. */
export function httpClient(
  options: object | undefined,
  ownRules?: Record<string, Rule>,
): [route: Route, settingsFor: SettingsFor, controls: OriginControls] {
  const shared = policySettings(options, Object.assign({}, POLICY_RULES, HTTP_RULES, ownRules));
  const requestRules = Object.assign({ body: aFunction }, callRules(shared), HTTP_RULES);
  const [route, controls] = guardsByOrigin({ protocol: 'http', ...shared });
  return [route, (guard, overrides) => withOptions(guard.settings, overrides, requestRules, 'retry.'), controls];
}
