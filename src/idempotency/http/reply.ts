import { Buffer } from 'node:buffer';
import { validateHeaderName, validateHeaderValue } from 'node:http';
import { fail } from '../../control/check.js';
import { asBuffer } from '../encode.js';
import { damaged, IdempotencyError, titleOf } from '../errors.js';
import type { Replay } from '../job.js';

export type ReplyHeaders = Record<string, string | number | string[] | undefined>;

/** A whole response, with its header names in lower case. */
export interface Reply {
  readonly status: number;
  readonly headers: ReplyHeaders;
  /** `undefined` if it was too large to keep. */
  readonly body: Uint8Array | undefined;
}

/** Headers that describe one connection or one moment. */
const TRANSIENT_HEADER = /^(connection|keep-alive|transfer-encoding|content-length|trailer|upgrade|date)$/;
const CREDENTIAL_HEADER =
  /cookie|authorization|authentication-info|secret|jwt|api-?key|(auth|access|refresh|[cx]srf|session|security|id)-?token/;

/** Frameworks pass on the status of an error thrown halfway through a handler, so these leave its outcome unknown. */
export const isFailureStatus = (status: number): boolean => status >= 500 || status === 408 || status === 429;

/** The stored form: a line of JSON, then the body in base64. */
export function toResult({ status, headers, body }: Reply): string {
  const kept: ReplyHeaders = {};
  for (const name in headers) {
    if (!TRANSIENT_HEADER.test(name) && !CREDENTIAL_HEADER.test(name)) kept[name] = headers[name];
  }
  const head = JSON.stringify({ status, headers: kept });
  return body ? `${head}\n${asBuffer(body).toString('base64')}` : head;
}

/** The stored form of a response that `recover` found, or that `settle` was given. */
export async function resultOfResponse(response: Response): Promise<string> {
  if (typeof response?.arrayBuffer !== 'function') fail('the value must be a Response, such as Response.json(receipt)');
  const body = new Uint8Array(await response.arrayBuffer());
  return toResult({ status: response.status, headers: Object.fromEntries(response.headers), body });
}

/** The status and headers that were stored, or `undefined` if no server could send them. */
function headOf(text: string): Omit<Reply, 'body'> | undefined {
  try {
    const { status, headers }: Reply = JSON.parse(text);
    for (const [name, value] of Object.entries(headers)) {
      validateHeaderName(name);
      validateHeaderValue(name, `${value}`);
    }
    return Number.isInteger(status) && status >= 200 && status < 1000 ? { status, headers } : undefined;
  } catch {
    // The caller is told that it is damaged.
  }
}

export function replayOf({ result, isFinal }: Replay): Reply {
  const bodyAt = result.indexOf('\n') + 1;
  const head = headOf(bodyAt ? result.slice(0, bodyAt) : result);
  if (!head) return problemOf(damaged());
  const { status, headers } = head;
  const reply = bodyAt
    ? { status, headers, body: Buffer.from(result.slice(bodyAt), 'base64') }
    : problemOf(
        new IdempotencyError('result-not-stored', `its ${status} response was too large, or could not be seen`),
        {
          originalStatus: status,
          location: headers.location,
        },
      );
  reply.headers['idempotent-replayed'] = 'true';
  if (isFinal && isFailureStatus(status)) reply.headers['x-should-retry'] = 'false';
  return reply;
}

/** RFC 9457 problem details. */
export function problemOf({ code, status, detail, retryAfterMs }: IdempotencyError, extra?: object): Reply {
  const headers: ReplyHeaders = { 'content-type': 'application/problem+json' };
  if (retryAfterMs) headers['retry-after'] = `${retryAfterMs / 1000}`;
  if (retryAfterMs || status >= 500) headers['x-should-retry'] = `${status !== 500}`;
  const problem = {
    type: `urn:secondwind:problem:${code}`,
    title: titleOf(code),
    status,
    detail,
    code,
    ...extra,
  };
  return { status, headers, body: Buffer.from(JSON.stringify(problem)) };
}
