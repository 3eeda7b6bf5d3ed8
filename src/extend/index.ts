// All that our own adapters use. What an adapter for a server needs is added here, since it uses Node's modules.
export { sha256 } from '../idempotency/digest.js';
export { IdempotencyError } from '../idempotency/errors.js';
export type { IdempotencyEvent } from '../idempotency/events.js';
export { ByteCollector } from '../idempotency/http/byte-collector.js';
export { createGate, type Exchange, type Gate } from '../idempotency/http/gate.js';
export type { IdempotentOptions } from '../idempotency/http/options.js';
export type { RequestBody } from '../idempotency/http/payload/fingerprint.js';
export type { Recording } from '../idempotency/http/recording.js';
export { problemOf, type Reply, type ReplyHeaders } from '../idempotency/http/reply.js';
export { setHeaders } from '../idempotency/node/recorder.js';
export { isUnread, parsedBody, peekBody } from '../idempotency/node/request-body.js';
export { type NodeExchange, sendReply, serveOnce } from '../idempotency/node/serve-once.js';
export type { IdempotencyContext } from '../idempotency/options.js';
export type { IdempotencyControls } from '../idempotency/protocol.js';
export {
  type ContextSettings,
  contextSettings,
  EXPIRED,
  openContext,
  type ReadHeader,
  type RequestContext,
  type ResponseProgress,
  type RetryContext,
  type RetryContextOptions,
} from '../server/context.js';
export { outsideContext } from '../server/join.js';
export { openNodeContext } from '../server/node-context.js';
export * from './client.js';
