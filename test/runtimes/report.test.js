import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { launchChromium } from './chromium.js';

const cwd = resolve('.scratch/report');
const MARKUP = '</script><img src=x onerror="document.title=1">';
let browser;

beforeAll(async () => {
  mkdirSync(cwd, { recursive: true });
  writeFileSync(`${cwd}/policy.mjs`, 'export default { budget: false }');
  const plan = '() => ({ load: { calls: 9, workers: 1 }, server: () => () => {} })';
  writeFileSync(`${cwd}/own.mjs`, `export default { name: ${JSON.stringify(MARKUP)}, plan: ${plan} }`);
  const args = 'simulate blip herd own.mjs --policy policy.mjs --html report.html'.split(' ');
  execFileSync(process.execPath, [resolve('dist/esm/cli/main.js'), ...args], { cwd, stdio: 'pipe' });
  browser = await launchChromium();
});
afterAll(() => browser?.close());

const brightness = (colour) =>
  colour
    .match(/\d+/g)
    .slice(0, 3)
    .reduce((sum, part) => sum + part / 765, 0);

test.each([
  ['light', 1280],
  ['dark', 1280],
  ['dark', 400],
])('the report works offline, in %s at %d px', async (colorScheme, width) => {
  const page = await browser.newPage({ colorScheme, offline: true, viewport: { width, height: 900 } });
  const problems = [];
  page.on('pageerror', (error) => problems.push(error));
  page.on('console', (message) => problems.push(message.text()));
  page.on('request', (request) => request.url().endsWith('report.html') || problems.push(request.url()));
  await page.goto(`file://${cwd}/report.html`);
  await page.screenshot({ path: `${cwd}/${colorScheme}-${width}.png`, fullPage: true });

  expect(problems).toEqual([]);
  expect(await page.locator('dd').first().innerText()).toMatch(/policy.mjs: Falls short: .*load is/);
  expect(await page.locator('dt').last().innerText()).toBe(MARKUP);
  expect(await page.locator('.charts svg').count()).toBe(9);
  const blip = page.locator('.charts svg').first();
  expect(await blip.locator('[fill="var(--fault)"] rect').count()).toBe(6);
  expect(await blip.locator('[fill="var(--open)"] rect').count()).toBeGreaterThan(0);
  const { text, ground, overflow } = await page.evaluate(() => ({
    text: getComputedStyle(document.querySelector('svg text')).fill,
    ground: getComputedStyle(document.body).backgroundColor,
    overflow: document.documentElement.scrollWidth - innerWidth,
  }));
  expect((brightness(text) - brightness(ground)) * (colorScheme === 'dark' ? 1 : -1)).toBeGreaterThan(0.7);
  expect(overflow).toBeLessThanOrEqual(0);
});
