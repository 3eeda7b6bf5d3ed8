export const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 3);

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** Keeps `inFlight` calls going for `ms`, and gives how many ended each second. */
export async function ratePerSecond(call, inFlight, ms = 1000) {
  const startedAt = performance.now();
  let calls = 0;
  await Promise.all(
    Array.from({ length: inFlight }, async () => {
      for (; performance.now() < startedAt + ms; calls++) await call();
    }),
  );
  return (calls * 1000) / (performance.now() - startedAt);
}
