import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';

/** Runs `secondwind simulate` in a new folder that holds `files`. */
export function simulateWith(files, line) {
  const cwd = mkdtempSync(join(tmpdir(), 'simulate-'));
  try {
    for (const [name, content] of Object.entries({ 'package.json': '{}', ...files })) {
      writeFileSync(join(cwd, name), content);
    }
    const args = [resolve('dist/esm/cli/main.js'), 'simulate', ...line.split(' ')];
    const { status, stdout, stderr } = spawnSync(process.execPath, args, { cwd, encoding: 'utf8', maxBuffer: 1e8 });
    return { code: status, out: stdout, err: stderr };
  } finally {
    rmSync(cwd, { recursive: true });
  }
}
