import { createPolicy } from 'secondwind';
import { seededRandom, virtualClock } from 'secondwind/testing';

const CALM_MS = 2000;
const unavailable = (fields) => Object.assign(new Error('unavailable'), { status: 503, ...fields });

function world(seed) {
  const clock = virtualClock();
  const random = seededRandom(seed);
  return {
    clock,
    random,
    latency: () => 10 + 20 * random(),
    policy: (options) => createPolicy({ clock, random, ...options }),
  };
}

/** Ten clients at 100 calls/s each. `serve` is one attempt; the fault is measured from `from` to `to`. */
export async function steadyTraffic(seed, { from, to, until = to, options, server }) {
  const { clock, random, latency, policy } = world(seed);
  const serve = server({ clock, random, latency });
  const calls = [];
  const attemptTimes = [];
  const client = async (own) => {
    const running = [];
    for (
      await clock.sleep(-10 * Math.log(1 - random()));
      clock.now() < until;
      await clock.sleep(-10 * Math.log(1 - random()))
    ) {
      const call = { at: clock.now(), key: random() };
      calls.push(call);
      const attempt = () => {
        attemptTimes.push(clock.now());
        return serve(call);
      };
      const end = (fields) => Object.assign(call, fields, { tookMs: clock.now() - call.at });
      running.push(
        own.run(attempt).then(
          () => end({ ok: true }),
          (error) => end({ refused: error.name === 'CircuitOpenError' }),
        ),
      );
    }
    await Promise.all(running);
  };
  await clock.run(Promise.all(Array.from({ length: 10 }, () => client(policy(options)))));

  const between = (start, end) => calls.filter(({ at }) => at >= start && at < end);
  const attemptsBetween = (start, end) => attemptTimes.filter((at) => at >= start && at < end).length;
  const share = (list, test) => list.filter(test).length / list.length;
  const during = between(from, to);
  const afterwards = Array.from({ length: Math.max(0, (until - to - 1000) / 250 + 1) }, (_, index) => to + 250 * index);
  const lastBad = afterwards.findLast(
    (at) => share(between(at, at + 250), (call) => call.ok && call.tookMs <= 1000) < 0.9,
  );
  return {
    success: share(during, (call) => call.ok),
    load: attemptsBetween(from, to) / during.length,
    peak: Math.max(0, ...afterwards.map((at) => attemptsBetween(at, at + 1000))) / 1000,
    backMs: lastBad === undefined ? 0 : lastBad + 250 - to,
    immediate: share(
      during.filter((call) => call.refused),
      (call) => call.tookMs === 0,
    ),
  };
}

/** One client whose workers share a list of items. */
export async function batch(seed, { workers, items, server }) {
  const { clock, random, latency, policy } = world(seed);
  const serve = server({ clock, random, latency });
  const own = policy();
  let next = 0;
  let done = 0;
  const work = async () => {
    while (next < items) {
      const item = { index: next++, key: random(), attempts: 0 };
      await own
        .run(() => serve(item, ++item.attempts))
        .then(
          () => done++,
          () => {},
        );
    }
  };
  await clock.run(Promise.all(Array.from({ length: workers }, work)));
  return { success: done / items, tookMs: clock.now() };
}

const failing =
  (fails, successMs) =>
  ({ clock, random, latency }) =>
  async (call, attempt) => {
    const failed = fails({ ...call, attempt, now: clock.now(), random });
    await clock.sleep((!failed && successMs) || latency());
    if (failed) throw unavailable();
  };

const steady = (fails) => (seed) =>
  steadyTraffic(seed, { from: 15_000, to: 30_000, server: failing((call) => call.now >= CALM_MS && fails(call)) });

const downFor = (ms, successMs) => (seed) =>
  steadyTraffic(seed, {
    from: CALM_MS,
    to: CALM_MS + ms,
    until: CALM_MS + ms + 12_000,
    server: failing(({ now }) => now >= CALM_MS && now < CALM_MS + ms, successMs),
  });

/** Serves one request at a time, abandoned ones too. At 80% load of 1,250/s for 1,000 calls/s. */
function slowQueue({ clock, latency }) {
  let freeAt = 0;
  return () => {
    const startAt = Math.max(freeAt, clock.now());
    freeAt = startAt + (startAt >= CALM_MS && startAt < CALM_MS + 10_000 ? 3.2 : 0.8);
    return clock.sleep(freeAt - clock.now() + latency());
  };
}

function rateLimited({ clock, latency }) {
  const used = [];
  return async () => {
    const second = Math.floor(clock.now() / 1000);
    used[second] = (used[second] ?? 0) + 1;
    const isOver = used[second] > 20;
    await clock.sleep(latency());
    if (isOver) throw unavailable({ status: 429, headers: { 'retry-after': '1' } });
  };
}

/** Each scenario with its targets: `min` and `max` bound what `run` measures. */
export const SCENARIOS = {
  '5% of attempts fail': {
    run: steady(({ random }) => random() < 0.05),
    min: { success: 0.9995 },
    max: { load: 1.06 },
  },
  '20% fail': { run: steady(({ random }) => random() < 0.2), min: { success: 0.995 }, max: { load: 1.3 } },
  '50% fail': { run: steady(({ random }) => random() < 0.5), min: { success: 0.53 }, max: { load: 1.15 } },
  '300 ms blip': { run: downFor(300), min: { success: 0.99 }, max: { peak: 1.6 } },
  '2 s blip': { run: downFor(2000), min: { success: 0.99 }, max: { load: 1.15, peak: 1.6 } },
  '2 s blip, where a success takes 3 s': { run: downFor(2000, 3000), min: { success: 0.99 } },
  '30 s outage': { run: downFor(30_000), min: { immediate: 0.95 }, max: { load: 0.15, backMs: 3000 } },
  'a quarter of keys always fail': {
    run: steady(({ key }) => key < 0.25),
    min: { success: 0.74 },
    max: { load: 1.12 },
  },
  'a queue slows to a quarter for 10 s': {
    run: (seed) =>
      steadyTraffic(seed, {
        from: CALM_MS,
        to: 12_000,
        until: 30_000,
        options: { timeoutMs: 1000 },
        server: slowQueue,
      }),
    max: { backMs: 5000 },
  },
  '100 parallel calls each fail once': {
    run: (seed) => batch(seed, { workers: 100, items: 100, server: failing(({ attempt }) => attempt === 1) }),
    min: { success: 1 },
  },
  '100 parallel calls, limit 20/s': {
    run: (seed) => batch(seed, { workers: 100, items: 100, server: rateLimited }),
    min: { success: 0.98 },
  },
  'a batch where a quarter always fail': {
    run: (seed) => batch(seed, { workers: 10, items: 5000, server: failing(({ key }) => key < 0.25) }),
    min: { success: 0.73 },
    max: { tookMs: 100_000 },
  },
  'a batch through a 10 s outage': {
    run: (seed) =>
      batch(seed, { workers: 10, items: 5000, server: failing(({ now }) => now >= CALM_MS && now < 12_000) }),
    min: { success: 0.95 },
  },
  'one worker, 15 bad items in a row': {
    run: (seed) =>
      batch(seed, { workers: 1, items: 5000, server: failing(({ index }) => index >= 100 && index < 115) }),
    min: { success: 0.99 },
  },
};
