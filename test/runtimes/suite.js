// The core's and createFetch's tests that every runtime must pass. It uses web-standard APIs alone.
import { CircuitOpenError, createFetch, createPolicy, explain, retry, TimeoutError } from 'secondwind';
import { seededRandom, virtualClock } from 'secondwind/testing';

// Made at module level, where Workers forbid timers and randomness.
const shared = createPolicy({ timeoutMs: 5000, baseDelayMs: 1, maxConcurrent: 2, hedge: true });
const sharedFetch = createFetch({ baseDelayMs: 1 });

const down = () => Promise.reject(Object.assign(new Error('down'), { status: 503 }));
const never = () => new Promise(() => {});
const failure = (promise) =>
  promise.then(
    (value) => value,
    (error) => error,
  );
const post = (fields) => ({ method: 'POST', body: 'pay', ...fields });

function same(actual, expected) {
  const [one, other] = [JSON.stringify(actual), JSON.stringify(expected)];
  if (one !== other) throw new Error(`expected ${other}, got ${one}`);
}

/** Each is given `script(...answers)`, which makes an endpoint, and `closed`, a URL where nothing listens. */
const CASES = {
  async 'retry backs off, under one key'() {
    const keys = [];
    await retry(({ attempt, idempotencyKey }) => keys.push(idempotencyKey) && (attempt > 2 || down()), {
      baseDelayMs: 2,
    });
    same([keys.length, new Set(keys).size, keys[0].length > 20], [3, 1, true]);
  },
  async 'a timeout aborts the attempt'() {
    let signal;
    const keep = (context) => {
      signal = context.signal;
      return never();
    };
    const error = await failure(retry(keep, { timeoutMs: 5, maxAttempts: 1 }));
    same([error instanceof TimeoutError, signal.aborted, explain(error).reason], [true, true, 'attempts']);
  },
  async 'an abort ends a wait with its reason'() {
    const controller = new AbortController();
    const options = { signal: controller.signal, backoff: () => 50_000, onRetry: () => controller.abort('mine') };
    same(await failure(retry(down, options)), 'mine');
  },
  async 'a policy from module level queues and retries'() {
    const calls = [1, 2, 3, 4, 5].map((value) => shared.run(({ attempt }) => (attempt > 1 ? value : down())));
    same(await Promise.all(calls), [1, 2, 3, 4, 5]);
  },
  async 'the breaker opens and closes, on the virtual clock'() {
    const clock = virtualClock();
    const policy = createPolicy({
      clock,
      random: seededRandom(),
      maxAttempts: 1,
      breaker: { minFailures: 1, minDurationMs: 0 },
    });
    await failure(policy.run(down));
    same((await failure(policy.run(down))) instanceof CircuitOpenError, true);
    await clock.advance(500);
    same([await policy.run(() => 1), policy.state], [1, 'closed']);
  },
  async 'a GET recovers from a 503, a drop and a hang'({ script }) {
    const response = await sharedFetch(script(503, 'drop', 'hang', 200).url, { retry: { timeoutMs: 500 } });
    same([response.status, await response.text()], [200, 'body']);
  },
  async 'an unkeyed POST is not resent after a 503 or a drop'({ script }) {
    for (const answer of [503, 'drop']) {
      const { url } = script(answer);
      const { reason, attempts, mayHaveApplied } = explain(await failure(sharedFetch(url, post())));
      same([reason, attempts, mayHaveApplied], ['unsafe', 1, true]);
    }
  },
  async 'nor after a redirect to a closed port'({ script, closed }) {
    const { url, seen } = script(`to:${closed}`);
    same([explain(await failure(sharedFetch(url, post()))).mayHaveApplied, (await seen()).length], [true, 1]);
  },
  async 'a refused connection is retried'({ closed }) {
    same(explain(await failure(createFetch({ baseDelayMs: 1 })(closed))).attempts, 4);
  },
  async 'a keyed form, and a Request, carry the same bytes each time'({ script }) {
    const form = new FormData();
    form.set('file', new Blob(['pay']), 'name');
    const init = { method: 'POST', headers: { 'Idempotency-Key': 'k' } };
    for (const send of [
      (url) => sharedFetch(url, { ...init, body: form }),
      (url) => sharedFetch(new Request(url, { ...init, body: 'pay' })),
    ]) {
      const { url, seen } = script(503, 200);
      same((await send(url)).status, 200);
      const [first, second] = await seen();
      same([first.includes('pay'), second], [true, first]);
    }
  },
  async 'a failing response stays readable'({ script }) {
    const response = await sharedFetch(script(404).url);
    same([await response.text(), explain(response).reason], ['body', 'permanent']);
  },
  async 'a hedge wins over a request that hangs'({ script }) {
    // A browser holds a second request for a URL back until the first may have filled its cache.
    same((await createFetch({ hedge: { delayMs: 100 } })(script('hang', 200).url, { cache: 'no-store' })).status, 200);
  },
  async 'the caller can abort reading the body'({ script }) {
    const controller = new AbortController();
    const reading = failure((await sharedFetch(script('trickle').url, { signal: controller.signal })).text());
    controller.abort();
    same((await reading).name, 'AbortError');
  },
};

/** Gives 'ok', or what went wrong, for each case. */
export async function runSuite({ server, closed }) {
  function script(...answers) {
    const id = Math.random().toString(36).slice(2);
    const url = `${server}/play/${id}?answers=${encodeURIComponent(JSON.stringify(answers))}`;
    return { url, seen: async () => (await fetch(`${server}/seen/${id}`)).json() };
  }
  const results = {};
  for (const [name, run] of Object.entries(CASES)) {
    results[name] = await run({ script, closed }).then(
      () => 'ok',
      (error) => `${error}`,
    );
  }
  return results;
}
