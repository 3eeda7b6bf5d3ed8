import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import fastifyCompress from '@fastify/compress';
import fastifyMultipart from '@fastify/multipart';
import compression from 'compression';
import express from 'express';
import Fastify from 'fastify';
import { Hono } from 'hono';
import multer from 'multer';
import { idempotent } from 'secondwind/express';
import * as onFastify from 'secondwind/fastify';
import * as onHono from 'secondwind/hono';
import { memoryStore } from 'secondwind/idempotency';
import Stripe from 'stripe';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { send } from '../support/raw-client.js';
import { listen } from '../support/server.js';

const options = (more) => ({ store: memoryStore(), scope: 'single-tenant', onError() {}, ...more });
const serveExpress = (...handlers) => listen(createServer(express().use(...handlers)));
const longText = () => crypto.randomUUID().repeat(200);

/** Sends the same file twice and then another, and gives what came of each. */
async function uploads(post) {
  const outcomes = [];
  for (const contents of ['same', 'same', 'other']) {
    const body = new FormData();
    body.set('note', 'hello');
    body.set('file', new Blob([contents.repeat(10_000)]), 'a.txt');
    const response = await post({ method: 'POST', body, headers: { 'Idempotency-Key': 'k' } });
    outcomes.push(
      response.ok ? `${await response.text()} ${response.headers.has('idempotent-replayed')}` : response.status,
    );
  }
  return outcomes;
}
const UPLOADED = ['40000 false', '40000 true', 422];

async function expectCompressedReplay(url) {
  const request = { headers: { 'accept-encoding': 'gzip' } };
  const [first, second] = [await send(url, request), await send(url, request)];
  expect([second.headers['content-encoding'], second.headers['idempotent-replayed']]).toEqual(['gzip', 'true']);
  expect([second.body, gunzipSync(first.body).length]).toEqual([first.body, 7200]);
}

test('the stripe client gets a replay after a dropped response', async () => {
  const charge = vi.fn((req, res) => {
    req.socket.destroy();
    res.json({ id: 'ch_1', amount: Number(req.body.amount) });
  });
  const { port } = await serveExpress(
    express.urlencoded(),
    idempotent(options({ scope: (req) => req.get('authorization') })),
    charge,
  );
  const stripe = new Stripe('sk_test_dummy', {
    host: '127.0.0.1',
    port,
    protocol: 'http',
    maxNetworkRetries: 2,
    telemetry: false,
  });
  const made = await stripe.charges.create({ amount: 500, currency: 'usd' });
  expect([made.amount, made.lastResponse.headers['idempotent-replayed'], charge.mock.calls.length]).toEqual([
    500,
    'true',
    1,
  ]);
});

test('a scope is required', () => {
  for (const make of [idempotent, onFastify.idempotent, onHono.idempotent]) {
    expect(() => make({ store: memoryStore() })).toThrow(/scope must be .*'single-tenant'/);
    expect(() => make(options({ transact: true }))).toThrow('postgresStore');
  }
});

describe.each([
  ['before', (ours, theirs) => [ours, theirs]],
  ['after', (ours, theirs) => [theirs, ours]],
])('on Express, mounted %s', (_, order) => {
  test('compression', async () => {
    const { url } = await serveExpress(...order(idempotent(options()), compression()), (_, res) =>
      res.send(longText()),
    );
    await expectCompressedReplay(url);
  });

  test.each(['memory', 'disk'])('multer, storing in %s', async (kind) => {
    const dest = mkdtempSync(join(tmpdir(), 'uploads-'));
    onTestFinished(() => rmSync(dest, { recursive: true }));
    const parser = multer(kind === 'disk' ? { dest } : {}).single('file');
    const { url } = await serveExpress(...order(idempotent(options()), parser), (req, res) =>
      res.send(`${req.file.size}`),
    );
    expect(await uploads((init) => fetch(url, init))).toEqual(UPLOADED);
  });

  test('slow middleware, while the body piles up', async () => {
    const slow = (_req, _res, next) => setTimeout(next, 30);
    const { url } = await serveExpress(
      ...order(idempotent(options()), slow),
      express.text({ limit: '5mb' }),
      (req, res) => res.send(`${req.body.length}`),
    );
    for (const size of [10, 2e6]) {
      expect(
        (await send(url, { key: size, body: 'x'.repeat(size), headers: { 'content-type': 'text/plain' } })).text,
      ).toBe(`${size}`);
    }
  });
});

describe('on Express', () => {
  test('a handler that answers twice keeps its first answer', async () => {
    const { url } = await serveExpress(idempotent(options()), (_, res) => {
      res.status(402).json({ declined: true });
      res.status(200).send('a much longer second answer');
    });
    for (const _ of [1, 2]) expect(await send(url)).toMatchObject({ status: 402, text: '{"declined":true}' });
  });

  test('headers given to writeHead are replayed', async () => {
    const { url } = await serveExpress(idempotent(options()), (_, res) =>
      res.writeHead(201, 'Made', ['Link', 'a', 'Link', 'b']).end('6f6b', 'hex'),
    );
    for (const _ of [1, 2])
      expect(await send(url)).toMatchObject({ status: 201, text: 'ok', headers: { link: 'a, b' } });
  });

  test('mounting it twice is harmless', async () => {
    const shared = options();
    const { url } = await serveExpress(idempotent(shared), idempotent(shared), (_, res) => res.send('ok'));
    expect((await send(url)).text).toBe('ok');
  });

  test('mounting it twice with different scopes is an error', async () => {
    const { url } = await serveExpress(idempotent(options()), idempotent(options({ scope: () => 'alice' })), (_, res) =>
      res.send('ok'),
    );
    expect((await send(url)).status).toBe(500);
  });

  test('an error after the response does not lose it', async () => {
    const { url } = await serveExpress(idempotent(options()), (_, res) => res.send('ok') && JSON.parse('{'));
    expect((await send(url)).text).toBe('ok');
  });

  test('numbers too long for a double are told apart', async () => {
    const { url } = await serveExpress(idempotent(options()), (_, res) => res.send('ok'));
    const statuses = [];
    for (const body of [
      '{"a":1,"id":9007199254740993}',
      '{"id":9007199254740993,"a":1}',
      '{"a":1,"id":9007199254740992}',
    ]) {
      statuses.push((await send(url, { body })).status);
    }
    expect(statuses).toEqual([200, 200, 422]);
  });

  test('a body that was read and not kept is an error, not an empty payload', async () => {
    const drain = (req, _, next) => req.resume().on('end', next);
    const { url } = await serveExpress(drain, idempotent(options()), (error, _req, res, _next) =>
      res.status(500).send(error.message),
    );
    expect((await send(url)).text).toContain('mount idempotent() before');
  });

  test('a chunked body past the limit is refused', async () => {
    const { url } = await serveExpress(idempotent(options({ maxBodyBytes: 1000 })));
    expect((await send(url, { body: 'x'.repeat(5000), headers: { 'transfer-encoding': 'chunked' } })).status).toBe(413);
  });
});

describe('on Fastify', () => {
  async function appWith(plugin, pluginOptions, handler) {
    const app = Fastify();
    await app.register(plugin, pluginOptions);
    await app.register(onFastify.idempotent(options())).post('/pay', handler).ready();
    return { app, ...(await listen(app.server)) };
  }

  test('@fastify/compress', async () => {
    await expectCompressedReplay((await appWith(fastifyCompress, {}, async () => longText())).url);
  });

  test.each([
    [{}, async (request) => (await (await request.file()).toBuffer()).length],
    [{ attachFieldsToBody: true }, async (request) => (await request.body.file.toBuffer()).length],
  ])('@fastify/multipart with %j', async (pluginOptions, handler) => {
    const { url } = await appWith(fastifyMultipart, pluginOptions, handler);
    expect(await uploads((init) => fetch(`${url}/pay`, init))).toEqual(UPLOADED);
  });

  test('inject, with a handler that sends and does not return', async () => {
    const { app } = await appWith(
      async () => {},
      {},
      async (request, reply) => void reply.send({ ...request.body, id: crypto.randomUUID() }),
    );
    const inject = () =>
      app.inject({ method: 'POST', url: '/pay', payload: { amount: 5 }, headers: { 'idempotency-key': 'k' } });
    const [first, second] = [await inject(), await inject()];
    expect([first.json().amount, second.body]).toEqual([5, first.body]);
  });
});

test('on Hono, after a middleware that has parsed a form', async () => {
  const app = new Hono()
    .use((c, next) => c.req.formData().then(next))
    .post('/', onHono.idempotent(options()), async (c) => c.text(`${(await c.req.formData()).get('file').size}`));
  expect(await uploads((init) => app.request('/', init))).toEqual(UPLOADED);
});

test('on Hono, a handler that returns nothing is not a success', async () => {
  const app = new Hono()
    .onError((_, c) => c.text('failed', 500))
    .post('/', onHono.idempotent(options()), async () => {});
  expect((await app.request('/', { method: 'POST', headers: { 'idempotency-key': 'k' } })).status).toBe(500);
});
