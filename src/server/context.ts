import { aBoolean, fail, isObject, oneOf, type Rules, withOptions } from '../control/check.js';
import { backgroundClock, type Clock } from '../control/system.js';
import { DeadlineError } from '../engine/errors.js';
import { type Explanation, endsRetries } from '../engine/explanation.js';
import { aClock } from '../engine/options.js';
import type { Inbound } from '../engine/registry.js';
import { inboundAttempt, inboundDeadlineMs, type ReadHeader } from './inbound-headers.js';
import { within } from './join.js';

export type { ReadHeader };

/** Options of `retryContext`. */
export interface RetryContextOptions {
  /** Which layer retries. With `'caller'`, calls inside try once, and the 5xx stays retryable. Default `'here'`. */
  retries?: 'here' | 'caller';
  /** Lets the inbound deadline and a disconnect cancel the calls inside a write too. Default false. */
  cancelWrites?: boolean;
  /** Default: the real clock. */
  clock?: Clock;
}

/** What a handler can read of its inbound request. */
export interface RetryContext {
  /** The caller's attempt number, counted from 1. */
  readonly attempt: number;
  /** The time until the caller stops waiting, or Infinity if it has not said. */
  readonly remainingMs: number;
  /** Aborts when the calls inside are cancelled. */
  readonly signal: AbortSignal;
}

/** The context as a framework's adapter drives it. */
export interface RequestContext extends RetryContext {
  /** Runs `work` so that every secondwind call made within it joins this request. */
  run<T>(work: () => T): T;
  /** Whether a response with this status must tell the caller not to retry. */
  mustMark(status: number): boolean;
  /** The response has gone out, or the caller has left. */
  close(): void;
}

/** The options of `retryContext`, checked and with their defaults. */
export type ContextSettings = Required<RetryContextOptions>;

const RULES: Rules<RetryContextOptions> = { retries: oneOf('here', 'caller'), cancelWrites: aBoolean, clock: aClock };

/** Checks the options of `retryContext`. */
export function contextSettings(options: RetryContextOptions | undefined): ContextSettings {
  // A request, a Hono context or a Fastify instance.
  if (isObject(options) && (options.url ?? options.req ?? options.addHook))
    fail('mount retryContext(), with its parentheses');
  return withOptions<ContextSettings>({ retries: 'here', cancelWrites: false, clock: backgroundClock }, options, RULES);
}

/** How far the response has got. */
export interface ResponseProgress {
  readonly headersSent: boolean;
  readonly writableEnded: boolean;
}

/** Bounds on the time kept back for an answer to reach the caller. */
const LEAST_RESERVE_MS = 25;
const MOST_RESERVE_MS = 250;

/** The answer to a request that arrives expired. */
export const EXPIRED = {
  status: 504,
  headers: { 'content-type': 'application/problem+json', 'x-should-retry': 'false' },
  body: '{"type":"urn:secondwind:problem:deadline-expired","title":"The deadline had passed on arrival","status":504,"code":"deadline-expired"}',
} as const;

/** Makes the context of one inbound request. */
export const openContext = (
  settings: ContextSettings,
  method: string | undefined,
  read: ReadHeader,
  progress: ResponseProgress,
): RequestContext => new InboundRequest(settings, method, read, progress);

class InboundRequest implements RequestContext, Inbound {
  readonly attempt: number;
  readonly reserveMs: number;
  readonly #options: ContextSettings;
  readonly #deadlineAt: number;
  readonly #isCancellable: boolean;
  readonly #progress: ResponseProgress;
  #controller: AbortController | undefined;
  #cancelTimer: (() => void) | undefined;
  #hasGivenUp = false;

  /** The deadline lapses once the headers are sent. After the body, what still runs is background work, and is left alone. */
  constructor(options: ContextSettings, method: string | undefined, read: ReadHeader, progress: ResponseProgress) {
    const deadlineMs = inboundDeadlineMs(read);
    this.attempt = inboundAttempt(read);
    this.#options = options;
    this.#deadlineAt = deadlineMs < Infinity ? options.clock.now() + deadlineMs : Infinity;
    this.reserveMs = deadlineMs < Infinity ? Math.min(Math.max(deadlineMs / 10, LEAST_RESERVE_MS), MOST_RESERVE_MS) : 0;
    this.#isCancellable = method === 'GET' || method === 'HEAD' || options.cancelWrites;
    this.#progress = progress;
  }

  get remainingMs(): number {
    return this.#deadlineAt < Infinity ? Math.max(0, this.#deadlineAt - this.#options.clock.now()) : Infinity;
  }

  get signal(): AbortSignal {
    if (!this.#controller) {
      this.#controller = new AbortController();
      if (this.#isCancellable) this.#watchDeadline();
    }
    return this.#controller.signal;
  }

  mustMark(status: number): boolean {
    return this.#hasGivenUp && status >= 500;
  }

  close(): void {
    if (!this.#progress.writableEnded) this.#cancel(new DOMException('The caller has disconnected', 'AbortError'));
    this.#cancelTimer?.();
  }

  run<T>(work: () => T): T {
    return within(this.#ifUnanswered, work);
  }

  get triesOnce(): boolean {
    return this.#options.retries === 'caller';
  }

  get cancellation(): AbortSignal | undefined {
    return this.#isCancellable ? this.signal : undefined;
  }

  waitingMs(): number {
    return this.#progress.headersSent ? Infinity : this.remainingMs;
  }

  onGiveUp(explanation: Explanation): void {
    this.#hasGivenUp ||= endsRetries(explanation, this.triesOnce);
  }

  readonly #ifUnanswered = (): Inbound | undefined => (this.#progress.writableEnded ? undefined : this);

  /** Timers may fire early, and a call must find no time left when it is cancelled. */
  #watchDeadline(): void {
    const { remainingMs } = this;
    if (this.#progress.headersSent) return;
    if (!remainingMs) this.#cancel(new DeadlineError({ policy: 'the inbound request' }));
    else if (remainingMs < Infinity)
      this.#cancelTimer = this.#options.clock.setTimer(() => this.#watchDeadline(), remainingMs);
  }

  #cancel(reason: unknown): void {
    if (!this.#isCancellable) return;
    this.#controller ??= new AbortController();
    this.#controller.abort(reason);
  }
}
