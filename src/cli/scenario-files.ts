import { existsSync } from 'node:fs';
import { type Scenario, scenarios } from '../sim/index.js';
import { checkScenario } from '../sim/plan.js';
import { plain } from './arguments.js';
import { HEADLINE, UsageError } from './usage.js';
import { readUserFile } from './user-file.js';

async function scenariosNamed(name: string): Promise<Scenario[]> {
  const builtIn = Object.values(scenarios) as Scenario[];
  const matches = builtIn.filter((scenario) => [plain(scenario.name), 'all'].includes(plain(name)));
  if (matches.length) return matches;
  if (!/[./\\]/.test(name)) {
    throw new UsageError(
      `unknown scenario "${name}". Use all, a file, or one of: ${Object.keys(scenarios).join(', ')}`,
    );
  }
  return readUserFile(name, (exported) => {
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
