import { PROGRAMS } from './services.js';

export default function reportMissingPrograms() {
  const missing = Object.keys(PROGRAMS).filter((name) => !PROGRAMS[name]);
  if (!missing.length) return;
  const advice = `Not installed: ${missing.join(', ')}. On Debian: apt-get install ${missing.join(' ')}`;
  if (process.env.REQUIRE_SERVICES) throw new Error(advice);
  console.warn(`\n${advice}\nThe tests that need them are skipped.\n`);
}
