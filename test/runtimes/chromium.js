import { chromium } from 'playwright-core';
import { locate } from '../support/services.js';

/** Starts the Chromium that is on PATH, or the one that CHROMIUM names. */
export function launchChromium() {
  const executablePath = process.env.CHROMIUM ?? locate('chromium');
  if (!executablePath) throw new Error('Chromium is not installed. On Debian: apt-get install chromium');
  return chromium.launch({ executablePath });
}
