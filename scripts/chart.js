// Draws the README's chart, from the report of the `blip` scenario. Needs `npm ci --prefix test/runtimes`.
import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { launchChromium } from '../test/runtimes/chromium.js';

const report = resolve('.scratch/blip.html');
execFileSync(process.execPath, ['dist/esm/cli/main.js', 'simulate', 'blip', '--html', report]);
const browser = await launchChromium();
const page = await browser.newPage({ viewport: { width: 900, height: 600 } });
await page.goto(`file://${report}`);
const [load, success] = await page.$$eval('.charts svg', (charts) =>
  charts.map((chart) => ({ width: chart.clientWidth, height: chart.clientHeight, markup: chart.outerHTML })),
);
await browser.close();

const [colours] = /:root \{.*?\}/s.exec(readFileSync('src/cli/page/style.css', 'utf8'));
const drawing = `${load.markup}<g transform="translate(0,${load.height})">${success.markup}</g>`;
writeFileSync(
  'docs/blip.svg',
  `<svg xmlns="http://www.w3.org/2000/svg" viewBox="-8 -8 ${load.width + 16} ${load.height + success.height + 12}">
<title>Requests and successes through a 2 s blip, for five retry policies</title>
<style>${colours} :root { background: var(--page); color: var(--text); }</style>
${drawing.replace(/(\.\d)\d+/g, '$1')}</svg>\n`,
);
