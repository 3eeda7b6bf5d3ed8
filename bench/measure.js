// Runs one case in this process and prints its CPU time per call, in nanoseconds, or the number that the case gives.
const [group, name, rowJson = '{}'] = process.argv.slice(2);
const { inFlight = 100, ...row } = JSON.parse(rowJson);
const { cases } = await import(`./cases/${group}.js`);
const call = await cases[name]({ inFlight, ...row });

const WARM_UP_MS = row.warmUpMs ?? 400;
const MEASURE_MS = 600;

/** Keeps `inFlight` calls going until `total` are done, then lets timers and finalizers run, as a server would. */
async function batch(total) {
  const each = Math.ceil(total / inFlight);
  await Promise.all(
    Array.from({ length: inFlight }, async () => {
      for (let done = 0; done < each; done++) await call();
    }),
  );
  await new Promise(setImmediate);
  return each * inFlight;
}

async function runFor(ms) {
  const startedAt = performance.now();
  const before = process.cpuUsage();
  let calls = 0;
  while (performance.now() - startedAt < ms) calls += await batch(call.batchSize ?? row.batchSize ?? 2000);
  const { user, system } = process.cpuUsage(before);
  return ((user + system) * 1000) / calls;
}

console.log(typeof call === 'number' ? call : await runFor(WARM_UP_MS).then(() => runFor(MEASURE_MS)));
// Not awaited: a client would complain of its server's end.
call.close?.();
process.exit(0);
