import { check } from '../control/check.js';
import { Dependency } from '../dependency/dependency.js';
import type { DependencySettings } from '../dependency/options.js';
import { Recent } from '../dependency/recent.js';
import { Controls, type PolicyControls } from '../engine/policy.js';
import type { PolicySettings } from '../engine/policy-options.js';
import { anOrigin, type HttpSettings, type Place, parseUrl } from './options.js';

/** What every HTTP client offers beside sending. */
export interface OriginControls {
  /** The state, counts and controls of one origin. Any URL of that origin will do. */
  policy(origin: string | URL): PolicyControls;
  /** Closes every origin's circuit and refills its budget. */
  reset(): void;
}

/** What the requests to one origin, or to one set of replicas, share. */
interface Origin {
  readonly dependency: Dependency;
  /** Named after the origin, unless the client has a name. */
  readonly calls: HttpSettings;
}

function originOf(target: unknown): string {
  const url = parseUrl(target as string);
  check('a target', target, (value) => (anOrigin(value) || url?.href !== `${url?.origin}/`) && 'an HTTP origin alone');
  return (url as URL).origin;
}

function asOrigins(targets: NonNullable<DependencySettings['targets']>): DependencySettings['targets'] {
  if (typeof targets !== 'function') return targets.map(originOf);
  return () => {
    const list = targets();
    return list?.map?.(originOf) ?? list;
  };
}

/** A dependency for each origin in recent use, and one for the client's `targets`. */
export class Origins {
  readonly #origins: Recent<Origin>;
  readonly #replicated: Origin | undefined;

  readonly controls: OriginControls = {
    policy: (origin) => {
      check('origin', origin, anOrigin);
      return new Controls(() => this.find(`${origin}`).dependency);
    },
    reset: () => {
      for (const { dependency } of this.#origins.values()) dependency.reset();
      this.#replicated?.dependency.reset();
    },
  };

  constructor({ calls, dependency: { targets, ...own } }: PolicySettings) {
    const shared: DependencySettings = { ...own, protocol: 'http' };
    this.#replicated = targets && { calls, dependency: new Dependency({ ...shared, targets: asOrigins(targets) }) };
    this.#origins = new Recent<Origin>(
      (origin) => {
        const name = calls.name ?? origin;
        return { calls: Object.assign({}, calls, { name }), dependency: new Dependency({ ...shared, name }, origin) };
      },
      ({ dependency }) => dependency.isIsolated,
    );
  }

  /** Only a relative URL, or one of a target's own, goes to the targets: a third party's is never rerouted. */
  find(where: string | Place): Origin & { readonly place: Place | undefined } {
    const isUrl = typeof where === 'string';
    // Parsing would be a third of the cost of a call whose client has done it already.
    const known = !isUrl && !this.#replicated && where.origin && this.#origins.peek(where.origin);
    if (known) return { dependency: known.dependency, calls: known.calls, place: where };

    const replicas = this.#replicated?.dependency.targets?.refresh();
    const url = parseUrl(
      isUrl ? where : where.origin,
      replicas && ((replicas[0]?.target as string | undefined) ?? 'about:'),
    );
    const isReplicated = replicas && (!url || replicas.some(({ target }) => target === url.origin));
    const { dependency, calls } = isReplicated ? (this.#replicated as Origin) : this.#origins.get(url?.origin ?? '');
    return {
      dependency,
      calls,
      place: isUrl ? url : { origin: where.origin && (url?.origin ?? ''), pathname: where.pathname },
    };
  }
}
