// Stand-ins for the application code that the docs' snippets mention. Each snippet may use them without an import.

import { PGlite } from '@electric-sql/pglite';
import express from 'express';
import type {} from 'fastify';
import type pg from 'pg';

declare module 'fastify' {
  interface FastifyRequest {
    user: { id: string };
  }
}

export const url = 'https://api.example.com/orders';
export const body = '{}';
export const order = { id: 'order-1' };
export const request = new Request(url);
export const file = new Blob(['contents']);
export const connect = async () => ({ isConnected: true });
export const select = async (_sql: string, _options: { signal: AbortSignal }) => [{ id: 1 }];
export const loadUser = async (id: string) => ({ id });
export const getQuote = async () => ({ status: 'ok' });
export const charge = async ({ reference }: { reference: string }) => ({ reference });
export const findCharge = async (reference: string): Promise<{ reference: string } | undefined> => ({ reference });
export const refreshToken = async () => 'token';
export const app = express();
export const authenticate: express.RequestHandler = (_req, _res, next) => next();
export const userIdOf = (req: express.Request) => req.get('x-user');
export const redis = { eval: async () => new Promise(() => {}) };
export const message = { id: 'message-1', body: { amount: 5 } };
/** Starting a database takes a second, so it waits for its first use. */
export const pool = lazily(() => new PGlite()) as unknown as pg.Pool;

function lazily(open: () => PGlite) {
  let db: PGlite | undefined;
  const get = () => {
    db ??= open();
    return db;
  };
  return {
    query: (text: string, values: unknown[]) => get().query(text, values),
    transaction: (work: () => Promise<unknown>) => get().transaction(work),
  };
}

// No snippet reaches the network.
globalThis.fetch = async () => Response.json({});
