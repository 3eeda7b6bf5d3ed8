// Every HTTP client tells the engine the same things, and builds each attempt's request afresh.
import { Readable } from 'node:stream';
import axios from 'axios';
import { explain, retry } from 'secondwind';
import { attachRetry } from 'secondwind/axios';
import { retryInterceptor } from 'secondwind/undici';
import { Agent, fetch, request } from 'undici';
import { describe, expect, onTestFinished, test } from 'vitest';
import { rejection, virtual } from '../support/helpers.js';
import { HTTP_CLIENTS } from '../support/http-clients.js';
import { serve } from '../support/server.js';

describe.each(Object.entries(HTTP_CLIENTS))('%s', (_, create) => {
  test('a spent quota on a success pauses the next request', async () => {
    const { url, requests } = await serve([200, { 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': '30' }], 200);
    const { clock, options } = virtual({ throttle: true });
    const send = create(options);
    await send(url);
    const next = send(url);
    await expect.poll(() => send.policy(url).stats().waiting).toBe(1);
    await clock.advance(29_999);
    expect([requests.length, send.policy(url).stats().waiting]).toEqual([1, 1]);
    await clock.advance(1);
    expect((await next).status).toBe(200);
  });

  test('hedged copies of a PUT each have a whole body of their own', async () => {
    const waiting = [];
    const { url, requests } = await serve((_, res) => waiting.push(res) === 2 && res.end());
    const body = () => Readable.from([...'ABCDEFGH'].map((letter) => Buffer.from(letter)));
    await create({ hedge: { delayMs: 0 } })(url, { method: 'PUT', retry: { hedge: true, body } });
    expect(requests.map((own) => `${own.body}`)).toEqual(['ABCDEFGH', 'ABCDEFGH']);
  });
});

test("undici's failing responses have an explanation, under fetch and under request", async () => {
  const { url, requests } = await serve([503, { 'x-secondwind-explanation': 'from upstream' }]);
  const agent = new Agent();
  onTestFinished(() => agent.destroy());
  const dispatcher = agent.compose(retryInterceptor({ baseDelayMs: 1, maxAttempts: 2 }));
  for (const send of [fetch, request]) {
    expect(explain(await send(url, { dispatcher }))).toMatchObject({ reason: 'attempts', attempts: 2 });
  }
  await retry(() => fetch(url, { dispatcher, method: 'POST' }), { shouldRetry: () => true });
  expect(requests).toHaveLength(5);
});

test("the response in axios's error has one too", async () => {
  const instance = axios.create({ proxy: false });
  attachRetry(instance);
  const { response } = await rejection(instance.get((await serve(404)).url));
  expect(explain(response)).toMatchObject({ reason: 'permanent', attempts: 1 });
});
