import { execFileSync } from 'node:child_process';
import { PROGRAMS } from './services.js';

/** Tests import the source, but a child process or a second copy of the library loads dist/, which must not be stale. */
function build() {
  execFileSync(process.execPath, ['scripts/build.js'], { stdio: 'inherit' });
}

function reportMissingPrograms() {
  const missing = Object.keys(PROGRAMS).filter((name) => !PROGRAMS[name]);
  if (!missing.length) return;
  const advice = `Not installed: ${missing.join(', ')}. On Debian: apt-get install ${missing.join(' ')}`;
  if (process.env.REQUIRE_SERVICES) throw new Error(advice);
  console.warn(`\n${advice}\nThe tests that need them are skipped.\n`);
}

export default function setUp(project) {
  if (process.env.SLOW) reportMissingPrograms();
  build();
  project.onTestsRerun(build);
}
