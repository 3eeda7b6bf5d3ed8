import { type Rule, withOptions } from '../control/check.js';
import { Dependency } from '../dependency/dependency.js';
import { Partitions } from '../dependency/partitions.js';
import { runCall } from './loop.js';
import type { Settings } from './options.js';
import { Controls, type PolicyControls } from './policy.js';
import { policySettings } from './policy-options.js';
import type { Transport } from './transport.js';

/** A policy for a client that is not HTTP, whose calls are transports. */
export interface Client {
  readonly controls: PolicyControls;
  /** Checks one call's options, and lays them over the client's. */
  settingsFor(overrides: object | undefined): Settings;
  /** Gives the transport's value, or that of `fallback` or `reconcile`. */
  run(transport: Transport, settings: Settings): Promise<unknown>;
}

/** What is particular to one kind of client. */
export interface ClientKind {
  /** Checks for the options that only it takes. */
  readonly rules?: Readonly<Record<string, Rule>>;
  readonly protocol?: 'grpc';
}

/** Checks a policy's options, and makes the budget and the breaker that the client's calls share. */
export function createClient(options: object | undefined, { rules, protocol }: ClientKind = {}): Client {
  const { calls, callRules, dependency: shared } = policySettings(options, rules);
  const dependency = new Dependency({ ...shared, protocol });
  const desk = new Partitions().deskOf(dependency);
  return {
    controls: new Controls(() => dependency),
    settingsFor: (overrides) => withOptions(calls, overrides, callRules, 'retry.'),
    run: (transport, settings) => runCall(settings, transport, desk),
  };
}
