import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

const COMMENT_LINE = /^\s*(\/\/|\/?\*).*/gm;
const IMPORT = /(?:\bfrom |^import |\bimport\(|\brequire\()(['"])([^'"\n]+)\1[;)]/gm;

/** All that a file imports or re-exports, types too. A relative import becomes a path from the project's root. */
export function importsOf(file) {
  const code = readFileSync(file, 'utf8').replace(COMMENT_LINE, '');
  return [...code.matchAll(IMPORT)].map(([, , path]) => {
    if (!path.startsWith('.')) return path;
    return join(dirname(file), file.endsWith('.ts') ? path.replace(/\.js$/, '.ts') : path);
  });
}

/** Each cycle that a depth-first walk meets, as `a → b → a`. `graph` maps a file to its imports. */
export function cyclesIn(graph) {
  const cycles = [];
  const done = new Set();
  function visit(file, trail) {
    if (trail.includes(file)) cycles.push([...trail.slice(trail.indexOf(file)), file].join(' → '));
    else if (!done.has(file)) {
      for (const next of new Set(graph.get(file))) visit(next, [...trail, file]);
      done.add(file);
    }
  }
  for (const file of graph.keys()) visit(file, []);
  return cycles;
}
