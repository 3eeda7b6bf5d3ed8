import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { launchChromium } from './chromium.js';

const cwd = resolve('.scratch/report');
const MARKUP = '</script><img src=x onerror="document.title=1">';
const POLICY = `${'a-very-long-name'.replaceAll('-', '_').repeat(5)}.mjs`;
let browser;

beforeAll(async () => {
  mkdirSync(cwd, { recursive: true });
  writeFileSync(`${cwd}/${POLICY}`, `export default { budget: false, name: ${JSON.stringify(MARKUP)} }`);
  const plan = '() => ({ load: { calls: 9, workers: 1 }, server: () => () => {} })';
  writeFileSync(`${cwd}/own.mjs`, `export default { name: ${JSON.stringify(MARKUP)}, plan: ${plan} }`);
  const args = `simulate blip herd own.mjs --policy ${POLICY} --html report.html`.split(' ');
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
  ['dark', 390],
])('the report works offline, in %s at %d px', async (colorScheme, width) => {
  const page = await browser.newPage({ colorScheme, offline: true, viewport: { width, height: 900 } });
  const problems = [];
  page.on('pageerror', (error) => problems.push(error));
  page.on('console', (message) => problems.push(message.text()));
  page.on('request', (request) => request.url().endsWith('report.html') || problems.push(request.url()));
  await page.goto(`file://${cwd}/report.html`);
  await page.screenshot({ path: `${cwd}/${colorScheme}-${width}.png`, fullPage: true });

  expect(problems).toEqual([]);
  expect(await page.locator('h1').innerText()).toMatch(/^Do not ship a_very.* Look at the budget option\.$/);
  expect(await page.locator('pre').innerText()).toBe(`budget: false\nname: '${MARKUP}'`);
  expect(await page.locator('dd').first().innerText()).toMatch(/name.mjs: Falls short: .*load is/);
  expect(await page.locator('.goals').first().innerText()).toMatch(/Load at most 1.15× .*missed/);
  expect(await page.locator('dt a').last().innerText()).toBe(MARKUP);
  expect(await page.locator('.charts svg').count()).toBe(9);
  const blip = page.locator('.charts svg').first();
  expect(await blip.locator('[fill="var(--fault)"] rect').count()).toBe(1);
  const box = await blip.boundingBox();
  expect(box.x + box.width).toBeLessThanOrEqual(width);

  await page.getByLabel('textbook').first().check();
  await blip.hover();
  const readout = await page.locator('.readout').first().innerText();
  expect(readout).toMatch(/^At [\d.]+ s\na_very.*: [\d,]+ requests.*\nno retry: .*\ntextbook: .*breakers open$/);
  const { text, ground, overflow } = await page.evaluate(() => ({
    text: getComputedStyle(document.querySelector('svg text')).fill,
    ground: getComputedStyle(document.body).backgroundColor,
    overflow: document.documentElement.scrollWidth - innerWidth,
  }));
  expect((brightness(text) - brightness(ground)) * (colorScheme === 'dark' ? 1 : -1)).toBeGreaterThan(0.7);
  expect(overflow).toBeLessThanOrEqual(0);
});
