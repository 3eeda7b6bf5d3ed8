import type { IncomingMessage, ServerResponse } from 'node:http';
import { ignore } from '../../control/observe.js';
import type { Gate } from '../http/gate.js';
import type { RequestBody } from '../http/payload/fingerprint.js';
import type { Reply, ReplyHeaders } from '../http/reply.js';
import type { IdempotencyContext } from '../options.js';
import type { Awaitable } from '../store.js';
import { hasLeft, keepBodyReadable } from './disconnect.js';
import { Recorder, setHeaders } from './recorder.js';
import { isUnread } from './request-body.js';

/** What differs between the frameworks that are built on `node:http`. */
export interface NodeExchange<Req> {
  readonly request: Req;
  readonly req: IncomingMessage;
  readonly res: ServerResponse;
  readonly target: string;
  /** The headers that earlier middleware has set. */
  inheritedHeaders(): ReplyHeaders;
  readBody(): Awaitable<RequestBody>;
  runHandler(context: IdempotencyContext): void;
  /** Called before a reply of ours is written. */
  takeOver?(): void;
}

export function sendReply(res: ServerResponse, { status, headers, body }: Reply): void {
  res.statusCode = status;
  setHeaders(res, headers);
  res.end(body);
}

/** Runs the handler or answers in its place. Rejects only if the handler has not run, as when `scope` throws. */
export async function serveOnce<Req>(gate: Gate<Req>, exchange: NodeExchange<Req>): Promise<void> {
  const { request, req, res, target } = exchange;
  let recorder: Recorder | undefined;
  let letBodyGo = ignore;
  const reply = await gate.handle({
    request,
    method: req.method as string,
    target,
    key: req.headers[gate.options.header] as string | undefined,
    contentType: req.headers['content-type'],
    readBody() {
      gate.checkSize(Number(req.headers['content-length']));
      return exchange.readBody();
    },
    runHandler(recording) {
      // Node may have discarded the body already, and the handler would store a false failure.
      if (hasLeft(req, res)) {
        recording.context.release();
        recording.breakOff();
        return;
      }
      recorder = new Recorder(res, recording, exchange.inheritedHeaders());
      exchange.runHandler(recording.context);
      if (req.complete && isUnread(req)) letBodyGo = keepBodyReadable(req);
    },
  });
  letBodyGo();
  try {
    if (!reply) recorder?.flush();
    else if (recorder) recorder.replace(() => sendReply(res, reply));
    else {
      exchange.takeOver?.();
      sendReply(res, reply);
    }
  } catch (error) {
    // Node has refused a status or a header. Without us, the handler's own call would have thrown.
    gate.report(error);
    res.destroy();
  }
}
