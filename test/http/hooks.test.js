// A hook that reads the response is part of its attempt.
import { createFetch, explain } from 'secondwind';
import { Agent, fetch as undiciFetch } from 'undici';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { rejection } from '../support/helpers.js';
import { serve } from '../support/server.js';

const good = [200, {}, '{"data":1}'];
const stall = (status) => (_, res) => res.writeHead(status).write('{"da');
const cut = (status) => (_, res) => res.writeHead(status).write('{"da', () => res.destroy());
const errorsIn = async (response) => !!(await response.clone().json()).errors;

describe.each([
  ['isFailure', 200, { isFailure: errorsIn }],
  ['shouldRetry', 400, { shouldRetry: ({ value }) => value && errorsIn(value) }],
])('%s', (_, status, hook) => {
  const quick = (options) => createFetch({ baseDelayMs: 1, timeoutMs: 300, ...hook, ...options });

  test.each([
    ['stalls', stall],
    ['is cut', cut],
  ])('a body that %s is retried, and its connection closed', async (_, broken) => {
    const { url, requests } = await serve(broken(status), good);
    expect(await (await quick()(url)).text()).toBe('{"data":1}');
    await expect.poll(() => requests[0].socket.destroyed).toBe(true);
  });

  test('but not for a request that is unsafe', async () => {
    const { url, requests } = await serve(cut(status), good);
    expect([explain(await rejection(quick()(url, { method: 'POST' }))).reason, requests.length]).toEqual(['unsafe', 1]);
  });
});

test('a failing status is judged before isFailure parses its page', async () => {
  const { url } = await serve([502, {}, '<html>'], [400, {}, '{"errors":1}'], [404, {}, '<html>']);
  const isFailure = vi.fn(errorsIn);
  const response = await createFetch({ baseDelayMs: 1, isFailure })(url);
  expect([await response.text(), explain(response).reason, isFailure.mock.calls.length]).toEqual([
    '<html>',
    'permanent',
    2,
  ]);
});

test('a clone that nobody reads does not hold the only connection', async () => {
  const { url } = await serve([503, {}, 'x'.repeat(5e6)], good);
  const dispatcher = new Agent({ connections: 1 });
  onTestFinished(() => dispatcher.destroy());
  const clones = [];
  const fetch = createFetch({
    fetch: undiciFetch,
    baseDelayMs: 1,
    shouldRetry: ({ value }) => !!clones.push(value.clone()),
  });
  expect([(await fetch(url, { dispatcher })).status, clones.length]).toEqual([200, 1]);
});
