// Node's own messages for a file that does not load seldom name the cause or the line.
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { basename, extname } from 'node:path';

/** Node heads its account of a syntax error with the file and the line. */
const LOCATION = /^(?!SyntaxError)(.+):(\d+)\r?\n/;

function whyUnknownExtension(file: string): string {
  const extension = extname(file);
  const lowerCase = extension.toLowerCase();
  if (extension !== lowerCase && /^\.[cm]?[jt]s$/.test(lowerCase)) {
    return `Node needs the extension in lower case: rename it to ${basename(file, extension)}${lowerCase}`;
  }
  if (/^\.[cm]?ts$/.test(extension)) {
    return `Node ${process.versions.node} does not run TypeScript: use Node 22.18 or later, or compile it to JavaScript`;
  }
  return `the extension ${extension} is not one that can be read: use .mjs, .cjs, .js or .json`;
}

function placeInJson(text: string, { message }: Error): string {
  // A later Node adds the line itself, after the position.
  const position = /at position (\d+)$/.exec(message)?.[1];
  return position ? `, on line ${text.slice(0, Number(position)).split('\n').length}` : '';
}

function placeInModule(file: string, text: string, { stack = '', message }: Error): string {
  const [, path, line] = LOCATION.exec(stack) ?? [];
  if (path) return basename(path) === basename(file) ? `, on line ${line}` : `, on line ${line} of ${path}`;
  // The error from an ES module has no location, but `node --check`, which runs nothing, prints one.
  const { stderr } = spawnSync(process.execPath, ['--check', '--input-type=module'], { input: text, encoding: 'utf8' });
  const checked = stderr?.includes(message) && LOCATION.exec(stderr);
  return checked ? `, on line ${checked[2]}` : '';
}

/** Says why a file could not be imported or parsed, and where it can, how to put that right. */
export function whyUnreadable(file: string, error: unknown): string {
  if (!(error instanceof Error)) return `it threw ${error}`;
  if ('code' in error && error.code === 'ERR_UNKNOWN_FILE_EXTENSION') return whyUnknownExtension(file);
  if (!(error instanceof SyntaxError)) return error.message;
  const text = readFileSync(file, 'utf8');
  // In UTF-16, every ASCII character has a zero byte beside it.
  if (text.includes('\0')) {
    return "its encoding is UTF-16, which Windows PowerShell's > writes. Save it as UTF-8, as with | Set-Content -Encoding utf8";
  }
  if (/\.json$/i.test(file)) return `${error.message}${placeInJson(text, error)}`;
  const isMistakenForCommonJs = /token 'export'|import statement outside/.test(error.message) && !file.endsWith('.mjs');
  const fix = isMistakenForCommonJs ? '. If it is an ES module, end its name in .mjs' : '';
  return `${error.message}${placeInModule(file, text, error)}${fix}`;
}
