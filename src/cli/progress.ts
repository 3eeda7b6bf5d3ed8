import { systemClock } from '../control/system.js';

const QUIET_MS = 1000;

/** Shows progress on standard error: one line that changes in a terminal, and elsewhere a line every 5 s. */
export function progressLine(): { show(text: string, share: number): void; clear(): void } {
  const { stderr } = process;
  const gapMs = stderr.isTTY ? 100 : 5000;
  let nextAt = systemClock.now() + Math.max(QUIET_MS, gapMs);
  const clear = (): void => void (stderr.isTTY && stderr.write('\r\x1b[K'));
  return {
    clear,
    show(text, share) {
      if (systemClock.now() < nextAt) return;
      nextAt = systemClock.now() + gapMs;
      clear();
      stderr.write(`${Math.floor(100 * share)}% ${text}${stderr.isTTY ? '' : '\n'}`);
    },
  };
}
