import Ajv from 'ajv';
import Joi from 'joi';
import { classify, isTransient } from 'secondwind';
import * as valibot from 'valibot';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import * as zodMini from 'zod/mini';
import { coded, rejection, times, withStatus } from '../support/helpers.js';

const words = (text) => text.split(' ');
const error = (fields, message = 'failed') => Object.assign(new Error(message), fields);
const grpc = (code, metadata = new Map()) => error({ code, details: '', metadata });
const mysql = (errno) => error({ errno, code: 'ER_SOMETHING' });
const aws = (httpStatusCode, fields) => error({ $metadata: { httpStatusCode, attempts: 1 }, ...fields });
const fetchFailed = (cause) => new TypeError('fetch failed', { cause });
const thrownBy = (work) => rejection(Promise.resolve().then(work));

const NOT_APPLIED = [
  ...words('ECONNREFUSED EAI_AGAIN ENOTFOUND UND_ERR_CONNECT_TIMEOUT').map((code) => coded(code)),
  ...words('ETIMEDOUT EHOSTUNREACH ENETUNREACH EADDRNOTAVAIL').map((code) => coded(code, { syscall: 'connect' })),
  ...words('40001 40P01 53300 57P03 08001 08004 55P03 P1001 P1002 P2024 P2034 P2037').map((code) => coded(code)),
  ...[1213, 1205, 1040, 1203, 2002, 2003].map(mysql),
  ...words('LOADING READONLY CLUSTERDOWN TRYAGAIN MASTERDOWN BUSY').map((word) => new Error(`${word} details`)),
  ...words('NoWritesPerformed TransientTransactionError').map((label) =>
    error({ errorLabels: ['RetryableWriteError', label] }),
  ),
  error({ errorCode: 'P1001' }),
  coded('P2010', { meta: { code: '40001' } }),
  aws(400, { name: 'ThrottlingException' }),
  aws(503, { name: 'SlowDown' }),
  aws(400, { $retryable: { throttling: true } }),
  withStatus(421),
  withStatus(425),
  error({ code: 'ERR_HTTP2_STREAM_ERROR' }, 'Stream closed with error code NGHTTP2_REFUSED_STREAM'),
  Object.assign(new AggregateError([coded('ETIMEDOUT', { syscall: 'connect' }), coded('ECONNREFUSED')]), {
    code: 'ETIMEDOUT',
  }),
  new Error('wrapped', { cause: new Error('twice', { cause: coded('ECONNREFUSED') }) }),
];

const MAYBE_APPLIED = [
  ...words('ECONNRESET EPIPE ECONNABORTED ETIMEDOUT EHOSTUNREACH PROTOCOL_CONNECTION_LOST').map((code) => coded(code)),
  ...words('SOCKET HEADERS_TIMEOUT BODY_TIMEOUT RES_CONTENT_LENGTH_MISMATCH').map((code) => coded(`UND_ERR_${code}`)),
  ...words('40003 08000 08003 08006 08007 57P01 57P02 P1008 P1017').map((code) => coded(code)),
  ...[2006, 2013, 1053].map(mysql),
  ...[4, 8, 10, 14].map((code) => grpc(code)),
  ...[408, 429, 500, 502, 503, 504, 529].map((status) => withStatus(status)),
  ...[
    'Failed to fetch',
    'Load failed',
    'NetworkError when attempting to fetch resource.',
    'Network request failed',
    'terminated',
  ].map((message) => new TypeError(message)),
  ...[
    'Network connection lost.',
    'Connection is closed.',
    // Deno says this too of a POST that was served, once its own resend has been refused.
    'error sending request: client error (Connect): tcp connect error: Connection refused',
    'Command timed out',
    'Connection terminated unexpectedly',
  ].map((message) => new Error(message)),
  new TypeError('error sending request', { cause: new Error('client error (SendRequest)') }),
  new TypeError('error reading a body from connection'),
  new DOMException('late', 'TimeoutError'),
  error({ errorLabels: ['RetryableWriteError'] }),
  aws(400, { $retryable: {} }),
  aws(502),
  error({ statusCode: 503 }),
  error({ response: { status: 503 } }),
  error({ response: { statusCode: 503 } }),
  withStatus(413, { 'retry-after': '1' }),
  withStatus(403, { 'retry-after': '1' }),
  withStatus(403, new Headers({ 'x-ratelimit-remaining': '0' })),
  withStatus(400, { 'X-Should-Retry': ' True' }),
  new Response(null, { status: 503 }),
  new AggregateError([coded('ECONNREFUSED'), coded('ECONNRESET')]),
  new AggregateError([withStatus(404), coded('ECONNREFUSED')]),
  new AggregateError(times(10_000, () => ({ code: 'ECONNREFUSED' }))),
  // A bare fetch or axios may have followed a redirect to the dead port.
  fetchFailed(coded('ECONNREFUSED')),
  Object.assign(new TypeError('Unable to connect'), { code: 'ECONNREFUSED' }),
  coded('ECONNREFUSED', { request: { _redirectCount: 1 } }),
];

const PERMANENT = [
  ...words('ERR_INVALID_URL ERR_INVALID_ARG_TYPE CERT_HAS_EXPIRED ERR_TLS_CERT_ALTNAME_INVALID').map((code) =>
    coded(code),
  ),
  ...words('INVALID_ARG ABORTED CLOSED DESTROYED NOT_SUPPORTED HEADERS_OVERFLOW REQ_CONTENT_LENGTH_MISMATCH').map(
    (code) => coded(`UND_ERR_${code}`),
  ),
  ...words('08P01 57P04 57014 22P02 23505 28000 42601 P1000 P1003 P1010 P2002 P2025').map((code) => coded(code)),
  ...[1045, 1062, 1064].map(mysql),
  ...[1, 2, 3, 5, 7, 13, 16].map((code) => grpc(code)),
  ...[400, 401, 403, 404, 409, 413, 422, 501, 505].map((status) => withStatus(status)),
  ...words('WRONGTYPE NOAUTH NOPERM BUSYKEY BUSYGROUP').map((word) => new Error(`${word} details`)),
  error({ errorLabels: ['RetryableWriteError', 'UnknownTransactionCommitResult'] }),
  aws(404),
  fetchFailed(coded('DEPTH_ZERO_SELF_SIGNED_CERT')),
  new TypeError('error sending request', { cause: new Error('client error (Connect): invalid peer certificate') }),
  new TypeError('x is not a function'),
  new RangeError(),
  new ReferenceError(),
  new SyntaxError(),
];

const labelled = (failures) =>
  failures.map((failure) => [`${failure.message ?? ''} ${JSON.stringify(failure)}`, failure]);

test.each(labelled(NOT_APPLIED))('transient and not applied: %s', (_, failure) => {
  expect(classify(failure)).toMatchObject({ kind: 'transient', mayHaveApplied: false });
});

test.each(labelled(MAYBE_APPLIED))('transient with an unknown outcome: %s', (_, failure) => {
  expect(classify(failure)).toMatchObject({ kind: 'transient', mayHaveApplied: true });
});

test.each(labelled(PERMANENT))('permanent: %s', (_, failure) => {
  expect([classify(failure).kind, isTransient(failure)]).toEqual(['permanent', false]);
});

test.each(
  labelled([
    withStatus(500, { 'x-should-retry': 'false' }),
    withStatus(503, { 'Stripe-Should-Retry': 'false' }),
    withStatus(429, { 'x-envoy-ratelimited': 'true' }),
    grpc(14, new Map([['grpc-retry-pushback-ms', ['-1']]])),
    error({ $metadata: { httpStatusCode: 503, attempts: 3 } }),
    error({ name: 'SlowDown', $metadata: { attempts: 3 } }),
  ]),
)('already retried: %s', (_, failure) => {
  expect([classify(failure), isTransient(failure)]).toMatchObject([
    { kind: 'already-retried', mayHaveApplied: true },
    true,
  ]);
});

test.each([
  ['Zod', () => z.string().parse(1)],
  ['Zod Mini', () => zodMini.string().parse(1)],
  ['Valibot', () => valibot.parse(valibot.string(), 1)],
  ['Ajv', () => new Ajv().compile({ $async: true, type: 'string' })(1)],
  ['Joi', () => Joi.attempt(1, Joi.string())],
])("%s's validation error is permanent", async (_, validate) => {
  expect(classify(await thrownBy(validate)).kind).toBe('permanent');
});

test('anything else is unknown, and nothing makes it throw', () => {
  const cyclic = new Error('loop');
  cyclic.cause = cyclic;
  cyclic.errors = [cyclic, cyclic];
  const hostile = new Proxy({}, { get: () => JSON.parse('{') });
  for (const failure of [
    new Error('BUSYWORK ahead'),
    error({ status: 1 }),
    error({ code: 40001 }),
    cyclic,
    hostile,
    'text',
    null,
  ]) {
    expect(classify(failure)).toEqual({ kind: 'unknown', mayHaveApplied: true });
  }
});

describe('wait headers', () => {
  const date = 'Sun, 06 Nov 1994 08:49:37 GMT';
  test.each([
    [{ 'retry-after-ms': '250', 'retry-after': '9' }, 250],
    [{ 'x-ms-retry-after-ms': '250' }, 250],
    [{ 'x-amz-retry-after': '250' }, 250],
    [{ 'retry-after-ms': 'junk', 'RETRY-AFTER': ' 1.5 ' }, 1500],
    [{ 'retry-after': ['5', '5'] }, 5000],
    [{ 'retry-after': 2 }, 2000],
    [{ 'retry-after': 'Sun, 06 Nov 1994 08:49:47 GMT', date }, 10_000],
    [{ 'retry-after': 'Sunday, 06-Nov-94 08:49:47 GMT', date }, 10_000],
    [{ 'retry-after': 'Sunday, 06-Nov-50 08:49:47 GMT', date: 'Sun, 06 Nov 2050 08:49:37 GMT' }, 10_000],
    [{ 'retry-after': 'Sun Nov  6 08:49:47 1994', date }, 10_000],
    [{ 'retry-after': '1994-11-06T08:49:47Z', date }, 10_000],
    [{ 'retry-after': date }, undefined],
    [{ 'retry-after': '-1' }, undefined],
    [{ 'retry-after': '9'.repeat(400) }, 1e15],
    [{ ratelimit: '"day";r=5;t=900, "minute";r=0;t=30' }, 30_000],
    [{ ratelimit: '"minute";a=0;w=30' }, 30_000],
    [{ ratelimit: '"minute";r=1;t=30' }, undefined],
    [{ 'x-ratelimit-reset': '1700000020000', date: new Date(1.7e12).toUTCString() }, 20_000],
    [{ 'ratelimit-reset': '7' }, 7000],
    [{ 'x-ratelimit-reset': '1700000020', date: new Date(1.7e12).toUTCString() }, 20_000],
  ])('%j', (headers, expected) => {
    expect(classify(withStatus(429, headers)).retryAfterMs).toBe(expected);
  });

  test('a reset counts only when throttled or when nothing remains', () => {
    const wait = (remaining) =>
      classify(withStatus(503, { 'x-ratelimit-reset': '7', 'x-ratelimit-remaining': remaining })).retryAfterMs;
    expect([wait('3'), wait('0')]).toEqual([undefined, 7000]);
  });

  test('gRPC pushback', () => {
    expect(classify(grpc(14, new Map([['grpc-retry-pushback-ms', ['300']]]))).retryAfterMs).toBe(300);
  });
});

test('a message that only resembles a known one leaves the verdict to its cause', () => {
  const cause = error({ code: 'DEPTH_ZERO_SELF_SIGNED_CERT' });
  expect(classify(new Error('Connection error.', { cause })).kind).toBe('permanent');
  expect(classify(new Error('TransactionCommitter is busy')).kind).toBe('unknown');
  expect(classify(error({ code: 'EMAIL_VERIFY_PENDING' })).kind).toBe('unknown');
});
