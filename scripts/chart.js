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
for (const box of await page.locator('.legend input').all()) await box.check();
const lines = await page.$$eval('.legend label', (labels) =>
  labels.map((label) => {
    const swatch = label.querySelector('.swatch');
    return { name: label.textContent, colour: swatch.style.color, isDashed: swatch.classList.contains('dashed') };
  }),
);
const [load, success] = await page.$$eval('.panels figure', (figures) =>
  figures.map((figure) => {
    const { clientWidth: width, clientHeight: height, outerHTML: markup } = figure.querySelector('svg');
    return { title: figure.querySelector('figcaption').textContent, width, height, markup };
  }),
);
await browser.close();

const [colours] = /:root \{.*?\}/s.exec(readFileSync('src/cli/page/style.css', 'utf8'));
const [GAP, HEADER_HEIGHT] = [24, 50];
const width = load.width + GAP + success.width;
const legend = lines.map(
  ({ name, colour, isDashed }, index) => `<g transform="translate(${(index * width) / lines.length},10)">
<path d="M0,0h22" stroke="${colour}" stroke-width="3" stroke-dasharray="${isDashed ? '4 3' : 'none'}"/><text x="28" y="4">${name}</text></g>`,
);
const panel = ({ title, markup }, left) =>
  `<g transform="translate(${left},${HEADER_HEIGHT})"><text y="-6" font-weight="600">${title}</text>${markup}</g>`;
const drawing = `<g fill="currentColor" font-family="system-ui, sans-serif" font-size="13">
${legend.join('')}${panel(load, 0)}${panel(success, load.width + GAP)}</g>`;
writeFileSync(
  'docs/blip.svg',
  `<svg xmlns="http://www.w3.org/2000/svg" viewBox="-8 -8 ${width + 16} ${HEADER_HEIGHT + load.height + 12}">
<title>Requests and successes through a 2 s blip, for five retry policies</title>
<style>${colours} :root { background: var(--page); color: var(--text); }</style>
${drawing.replace(/(\.\d)\d+/g, '$1')}</svg>\n`,
);
