/** Gives a request header's value. */
export type ReadHeader = (name: string) => string | string[] | null | undefined;

const GRPC_UNIT_MS: Record<string, number> = { H: 3_600_000, M: 60_000, S: 1000, m: 1, u: 1e-3, n: 1e-6 };

/** NaN for junk. */
const numberIn = (value: ReturnType<ReadHeader>): number =>
  value && /^\s*\d{1,15}(\.\d+)?\s*$/.test(`${value}`) ? Number(value) : Number.NaN;

/** The shortest time that any header gives, or Infinity. */
export function inboundDeadlineMs(read: ReadHeader): number {
  const grpc = /^\s*(\d{1,8})([HMSmun])\s*$/.exec(`${read('grpc-timeout') ?? ''}`);
  const candidates = [
    numberIn(read('x-deadline-ms')),
    grpc ? Number(grpc[1]) * (GRPC_UNIT_MS[grpc[2] as string] as number) : Number.NaN,
    // To Envoy, a timeout of 0 is none.
    numberIn(read('x-envoy-expected-rq-timeout-ms')) || Number.NaN,
  ];
  return Math.min(...candidates.filter((ms) => ms >= 0));
}

/** The highest attempt number that any header gives, counted from 1. */
export function inboundAttempt(read: ReadHeader): number {
  const candidates = [
    numberIn(read('x-retry-attempt')),
    numberIn(read('grpc-previous-rpc-attempts')) + 1,
    numberIn(read('x-envoy-attempt-count')),
  ];
  return Math.max(1, ...candidates.filter(Number.isInteger));
}
