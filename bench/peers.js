/** Makes cockatiel's retry and breaker, as its README sets them up, and optionally its timeout. */
export async function cockatielFactory({ timeoutMs } = {}) {
  const { ConsecutiveBreaker, circuitBreaker, ExponentialBackoff, handleAll, retry, TimeoutStrategy, timeout, wrap } =
    await import('cockatiel');
  return () =>
    wrap(
      retry(handleAll, { maxAttempts: 3, backoff: new ExponentialBackoff() }),
      circuitBreaker(handleAll, { halfOpenAfter: 10_000, breaker: new ConsecutiveBreaker(5) }),
      ...(timeoutMs ? [timeout(timeoutMs, TimeoutStrategy.Aggressive)] : []),
    );
}

export const cockatielPolicy = async (options) => (await cockatielFactory(options))();
