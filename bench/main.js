// Usage: npm run bench [-- group or words from a row's title]. A group also runs its longer experiments.
import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { cpus } from 'node:os';
import { fileURLToPath } from 'node:url';
import { median, ROUNDS } from './rounds.js';

const filter = process.argv.slice(2).join(' ');
const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const UNITS = { µs: 1e3, ms: 1e6, B: 1 };
const amount = (value, { unit = 'µs' }) => `${Number((value / UNITS[unit]).toPrecision(3))} ${unit}`;

const measure = (group, name, row) =>
  Number(
    execFileSync(
      process.execPath,
      ['--no-warnings', '--expose-gc', here('measure.js'), group, name, JSON.stringify(row)],
      {
        encoding: 'utf8',
      },
    ),
  );

/** The cases take turns, so that a busy spell on the machine hits them all. */
function addedCosts(group, row) {
  const names = [row.bare, row.ours, ...(row.peers ?? [])];
  const rounds = Array.from({ length: ROUNDS }, () => names.map((name) => measure(group, name, row)));
  const [bareNs, ...others] = names.map((_, column) => median(rounds.map((round) => round[column])));
  return others.map((ns) => ns - bareNs);
}

console.log(
  `Node ${process.version}, ${cpus().length} × ${cpus()[0].model}. CPU added to each call, median of ${ROUNDS}.\n`,
);
console.log(
  '| Case | In flight | secondwind | Fastest peer | Its cost | Ratio | Target |\n|---|---|---|---|---|---|---|',
);
const reports = [];
for (const file of readdirSync(here('cases'))) {
  const group = file.replace('.js', '');
  const { rows, report } = await import(`./cases/${file}`);
  if (report && group === filter) reports.push(report);
  for (const row of rows.filter(({ title }) => group === filter || title.includes(filter))) {
    const [oursNs, ...peerNs] = addedCosts(group, row);
    const fastestNs = Math.min(...peerNs);
    const ratio = oursNs / fastestNs;
    const target = row.target ?? 0.5;
    const against = row.peers
      ? [
          row.peers[peerNs.indexOf(fastestNs)],
          amount(fastestNs, row),
          `${ratio.toFixed(2)}×`,
          `${target}×${ratio > target ? ' missed' : ''}`,
        ]
      : ['', '', '', ''];
    console.log(`| ${[row.title, row.inFlight ?? 100, amount(oursNs, row), ...against].join(' | ')} |`);
  }
}
for (const report of reports) console.log(['', ...(await report())].join('\n'));
