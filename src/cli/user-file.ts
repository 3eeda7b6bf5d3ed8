import { existsSync, readFileSync, statSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import type { Fields } from '../classify/verdict.js';
import { isObject } from '../control/check.js';
import { SHARED_RULES } from '../dependency/options.js';
import { CALL_RULES } from '../engine/options.js';
import { HTTP_RULES } from '../http/options.js';
import { whyUnreadable } from './unreadable.js';
import { mistakeIn, UsageError } from './usage.js';

/** The names that Node and compilers add to a module's own. */
const ADDED_NAMES = ['default', 'module.exports', '__esModule'];

const isOption = (name: string): boolean => name in CALL_RULES || name in SHARED_RULES || name in HTTP_RULES;

/** Gives a module's default export, its one named object, or else its named exports together. */
function exportOf(namespace: Fields): unknown {
  // TypeScript and Babel put a module's exports, its default among them, inside a CommonJS object.
  const exports: Fields = namespace.default?.__esModule ? namespace.default : namespace;
  const named = Object.entries(exports).filter(([name]) => !ADDED_NAMES.includes(name));
  // In CommonJS, Node makes the default export an object that holds the named ones.
  const whole: unknown = 'default' in exports ? exports.default : Object.fromEntries(named);
  const [only, ...others] = isObject(whole) ? Object.entries(whole) : [];
  if (!only || others.length) return whole;
  const [name, value] = only;
  return isObject(value) && exports[name] === value && !isOption(name) ? value : whole;
}

async function namespaceOf(file: string): Promise<Fields> {
  try {
    if (!/\.json$/i.test(file)) return await import(pathToFileURL(file).href);
    // Unlike readFileSync's own decoding, this drops a byte order mark.
    return { default: JSON.parse(new TextDecoder().decode(readFileSync(file))) };
  } catch (error) {
    throw new Error(whyUnreadable(file, error));
  }
}

/** Gives what `use` makes of a module's export or a JSON file's value. Whatever goes wrong is reported under the file's name. */
export async function readUserFile<T>(file: string, use: (exported: unknown) => T): Promise<T> {
  if (!existsSync(file)) throw new UsageError(`${file} does not exist`);
  if (statSync(file).isDirectory()) throw new UsageError(`${file} is a folder`);
  try {
    return use(exportOf(await namespaceOf(file)));
  } catch (error) {
    throw mistakeIn(file, error);
  }
}
