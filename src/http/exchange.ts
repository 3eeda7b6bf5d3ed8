import type { Classification } from '../classify/verdict.js';
import type { Attempt, Transport } from '../engine/transport.js';
import type { RequestDraft, RequestHeaders } from './draft.js';
import type { Place } from './options.js';

/**
 * One request of an HTTP client. The first four members are needed. A response is read through `status` or `statusCode`,
 * and `headers`, and may be returned or thrown as an error's `response`.
 */
export interface HttpExchange<Head extends RequestHeaders = RequestHeaders, Answer = unknown>
  extends Pick<Transport, 'signal' | 'discard' | 'onStart'> {
  /** As the caller gave it. Its body must give the same bytes at each use, as `snapshot`'s does, and may be a promise. */
  readonly request: RequestDraft<Head, unknown>;
  copyHeaders(headers: Head): Head;
  /** Sends one attempt, without changing `request`. That is the very object above if nothing has had to change. */
  send(request: RequestDraft<Head, unknown>, attempt: Attempt): Promise<Answer>;
  /** Whether a redirect may have come before this failure, which then does not prove that nothing was applied. */
  mayHaveRedirected(failure: unknown): boolean;
  /** The body can be read only once. Default: whether `request.body` is a stream. */
  readonly hasStreamBody?: boolean;
  /** Overrides what the method and the key say, unless the user has set `idempotent`. */
  readonly isIdempotent?: boolean;
  /** The client has been given a timeout of its own, so a read that hangs needs no second copy. */
  readonly hasOwnTimeout?: boolean;
  /** The URL's origin and path, for a client that has them without parsing. */
  readonly place?: Place;
  /** Judges the client's own errors. `undefined` leaves a failure to `classify`. */
  classify?(failure: unknown): Classification | undefined;
}
