import { existsSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import type { Fields } from '../classify/verdict.js';
import { isObject } from '../control/check.js';
import { createPolicy } from '../engine/policy.js';
import type { PolicyOptions } from '../engine/policy-options.js';
import { HTTP_RULES } from '../http/options.js';
import { type Scenario, scenarios } from '../sim/index.js';
import { checkScenario } from '../sim/plan.js';
import { checkPolicy } from '../sim/simulate.js';
import { plain } from './arguments.js';
import { HEADLINE, mistakeIn, UsageError } from './usage.js';

/** Gives what `use` makes of the module's default export, its one exported object, or else its named exports. */
async function load<T>(file: string, use: (exported: Fields) => T): Promise<T> {
  if (!existsSync(file)) throw new UsageError(`${file} does not exist`);
  try {
    if (/\.json$/i.test(file)) throw new Error('it must be a JavaScript module: begin it with "export default"');
    const named: Fields = await import(pathToFileURL(file).href);
    const [only, ...others] = Object.entries(named);
    const isWhole = only && !others.length && isObject(only[1]) && !/^(budget|breaker|hedge|targets)$/.test(only[0]);
    if (!only) throw new Error('it exports nothing: begin it with "export default"');
    const exported = named.default ?? (isWhole ? only[1] : { ...named });
    // What TypeScript and Babel make of a default export in CommonJS.
    return use(exported.__esModule ? exported.default : exported);
  } catch (error) {
    throw mistakeIn(file, error);
  }
}

/** Options of `createFetch` will do. Those that only HTTP has change nothing here. */
export const loadPolicy = (file: string): Promise<PolicyOptions> =>
  load(file, (exported) => {
    if (!isObject(exported)) throw new Error('it must export an object of policy options');
    const isHttp = (name: string): boolean => name in HTTP_RULES || name === 'fetch';
    const options = Object.fromEntries(Object.entries(exported).filter(([name]) => !isHttp(name)));
    checkPolicy(options);
    createPolicy(options);
    return options;
  });

async function scenariosNamed(name: string): Promise<Scenario[]> {
  const builtIn = Object.values(scenarios) as Scenario[];
  const matches = builtIn.filter((scenario) => [plain(scenario.name), 'all'].includes(plain(name)));
  if (matches.length) return matches;
  if (!/[./\\]/.test(name)) {
    throw new UsageError(
      `unknown scenario "${name}". Use all, a file, or one of: ${Object.keys(scenarios).join(', ')}`,
    );
  }
  return load(name, (exported) => {
    const own = [exported].flat() as Scenario[];
    if (!own[0]?.plan) throw new Error('it exports no scenario. If it is a policy, pass it with --policy');
    own.forEach(checkScenario);
    return own;
  });
}

export async function loadScenarios(args: readonly string[]): Promise<Scenario[]> {
  const names = args.flatMap((arg) => (existsSync(arg) ? arg : arg.split(',').filter(Boolean)));
  return [...new Set((await Promise.all((names.length ? names : HEADLINE).map(scenariosNamed))).flat())];
}
