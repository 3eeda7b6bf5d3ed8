import { isObject } from '../control/check.js';
import { createPolicy } from '../engine/policy.js';
import type { PolicyOptions } from '../engine/policy-options.js';
import { HTTP_RULES } from '../http/options.js';
import { checkPolicy } from '../sim/simulate.js';
import { readUserFile } from './user-file.js';

const EXAMPLE = 'export default { maxAttempts: 3 }';
const FOR_DEFAULTS = 'To judge the defaults, leave out --policy';

/** Options of `createFetch` will do, though those that only HTTP has change nothing. A run has its own time and chance. */
const isIgnored = (name: string): boolean => name in HTTP_RULES || ['fetch', 'clock', 'random'].includes(name);

function optionsIn(exported: unknown): PolicyOptions {
  if (exported instanceof Promise) throw new Error('it exports a promise: await it, and export the options');
  if (!isObject(exported) || Array.isArray(exported)) {
    throw new Error(`it must export an object of policy options, as in "${EXAMPLE}"`);
  }
  checkPolicy(exported);
  const given = Object.entries(exported).filter(([, value]) => value !== undefined);
  const used = given.filter(([name]) => !isIgnored(name));
  // Either file would run as the defaults, and the user would take the verdict for one on their own policy.
  if (!given.length) throw new Error(`it exports nothing that sets an option, as "${EXAMPLE}" would. ${FOR_DEFAULTS}`);
  if (!used.length) {
    const names = given.map(([name]) => name).join(', ');
    throw new Error(`the simulator ignores every option that it sets (${names}). ${FOR_DEFAULTS}`);
  }
  const options = Object.fromEntries(used);
  // This throws for a wrong option now, before anything has run.
  createPolicy(options);
  return options;
}

export const loadPolicy = (file: string): Promise<PolicyOptions> => readUserFile(file, optionsIn);
