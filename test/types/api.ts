// Compiled by types.test.js, and never run.
import { createFetch, createPolicy, type Explanation, type PolicyStats, type Reason, retry } from 'secondwind';
import {
  type Attempt,
  createClient,
  createHttpClient,
  type HttpExchange,
  type RequestDraft,
  type Transport,
} from 'secondwind/extend';
import { createIdempotency, type IdempotencyStore, memoryStore } from 'secondwind/idempotency';

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;

/** `typeOf(value).is<T>()` compiles only if the type is exactly `T`: not wider, not narrower, and not `any`. */
declare function typeOf<Actual>(value: Actual): {
  is<Expected>(...mismatch: Same<Actual, Expected> extends true ? [] : [never]): true;
};

declare const count: () => Promise<number>;

// @ts-expect-error: the check itself tells any from a number
typeOf(JSON.parse('1')).is<number>();

// retry
typeOf(retry(count)).is<Promise<number>>();
typeOf(retry(({ idempotencyKey }) => idempotencyKey)).is<Promise<string>>();
retry(({ signal }) => typeOf(signal).is<AbortSignal>());
retry(count, {
  isFailure: (value) => typeOf(value).is<number>(),
  shouldRetry: ({ error, value }) => typeOf(error).is<unknown>() && typeOf(value).is<number | undefined>(),
});
// @ts-expect-error: a promise cannot be called again
retry(count());
// @ts-expect-error: it is maxAttempts
retry(count, { retries: 3 });
// @ts-expect-error: a budget is a policy's
retry(count, { budget: false });
// @ts-expect-error: reconcile gives what the operation would have
retry(count, { reconcile: () => ({ applied: true, value: 'one' }) });

// createPolicy
const policy = createPolicy({ maxAttempts: 3 });
typeOf(policy.run(count)).is<Promise<number>>();
typeOf(policy.stats()).is<PolicyStats>();
typeOf(createPolicy({ targets: [{ port: 1 }] }).run(({ target }) => target)).is<Promise<{ port: number }>>();
// @ts-expect-error: one key cannot serve every call
createPolicy({ idempotencyKey: 'k' });
// @ts-expect-error: a call shares its policy's breaker
policy.run(count, { breaker: false });
// @ts-expect-error: the state is only read
policy.state = 'open';

// wrap
const find = policy.wrap(async (id: number, _label?: string) => ({ id }));
typeOf(find(1)).is<Promise<{ id: number }>>();
typeOf(policy.wrap((text: string) => text.length)('a')).is<Promise<number>>();
const method = policy.wrap(function (this: { size: number }) {
  return this.size;
});
const owner = { size: 1, method };
typeOf(owner.method()).is<Promise<number>>();
// @ts-expect-error: the arguments are kept
find('1');
// @ts-expect-error: and so is `this`
method();
// @ts-expect-error: one key cannot serve every call
policy.wrap(count, { idempotencyKey: 'k' });

// fallback
const cached = createPolicy({ fallback: async () => null });
typeOf(cached.run(count)).is<Promise<number | null>>();
typeOf(cached.wrap(count)()).is<Promise<number | null>>();
typeOf(cached.run(count, { fallback: (_, { reason }) => reason })).is<Promise<number | Reason>>();
policy.run(count, { fallback: (failure, why) => typeOf(failure).is<unknown>() && typeOf(why).is<Explanation>() });
// @ts-expect-error: the fallback's value must be handled
cached.run(count) satisfies Promise<number>;
// @ts-expect-error: it is a function
policy.run(count, { fallback: 0 });
// @ts-expect-error: retry has none
retry(count, { fallback: () => 0 });

// createFetch
const send = createFetch({ beforeRetry: ({ request }) => typeOf(request.headers).is<Headers>() });
send satisfies typeof fetch;
typeOf(send('/', { method: 'POST', retry: { idempotencyKey: 'k', body: () => 'pay' } })).is<Promise<Response>>();
typeOf(send.policy('/').stats()).is<PolicyStats>();
// @ts-expect-error: it belongs in `retry`
send('/', { maxAttempts: 2 });
// @ts-expect-error: a fallback gives a Response
createFetch({ fallback: () => 'stale' });
// @ts-expect-error: autoKey needs its origins
createFetch({ autoKey: {} });

// createIdempotency
const once = createIdempotency({ store: memoryStore() });
const call = { key: 'k', scope: 's' };
typeOf(once.run(call, count)).is<Promise<number>>();
typeOf(once.run(call, ({ tx }) => tx)).is<Promise<undefined>>();
declare const store: IdempotencyStore<{ rows: string[] }>;
const orders = createIdempotency<{ rows: string[] }, { cents: number }>({ store });
typeOf(createIdempotency({ store }).transact(call, ({ tx }) => tx.rows)).is<Promise<string[]>>();
// @ts-expect-error: it needs a store
createIdempotency({});
// @ts-expect-error: a key needs its scope
once.run({ key: 'k' }, count);
// @ts-expect-error: the payload has its type
orders.run({ ...call, payload: { cents: '1' } }, count);

// extend
const exchange: HttpExchange<Headers, { statusCode: number }> = {
  request: { url: '/', method: 'GET', headers: new Headers(), body: undefined },
  copyHeaders: (headers) => new Headers(headers),
  async send(request, attempt) {
    typeOf(request).is<RequestDraft<Headers, unknown>>();
    typeOf(attempt).is<Attempt>();
    // @ts-expect-error: an attempt's facts are only read
    attempt.number = 1;
    return { statusCode: 200 };
  },
  mayHaveRedirected: () => false,
};
typeOf(createHttpClient().send(exchange)).is<Promise<{ statusCode: number }>>();
const { mayHaveRedirected: _, ...silent } = exchange;
// @ts-expect-error: an exchange must say whether it follows redirects
createHttpClient().send(silent);

const client = createClient({});
const transport: Transport<number> = { safety: { isIdempotent: true }, send: count };
client.run(transport, client.settingsFor(undefined));
// @ts-expect-error: a transport must say whether it is safe to repeat
client.run({ send: count }, client.settingsFor(undefined));
