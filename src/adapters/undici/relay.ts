import type { Dispatcher } from 'undici';
import type { Fields } from '../../extend/client.js';
import { AttemptHandler } from './handler.js';

/** The one controller that the caller's handler holds, whichever attempt answers. */
export class Relay implements Dispatcher.DispatchController {
  aborted = false;
  paused = false;
  reason: Error | null = null;
  abortCall: ((reason: unknown) => void) | undefined;
  readonly handler: Dispatcher.DispatchHandler;
  /** Those that may still be open. */
  #attempts: AttemptHandler[] | undefined;
  #chosen: AttemptHandler | undefined;
  #isOver = false;
  #addedHeaders: Record<string, string> | undefined;
  #hasRedirected = false;

  constructor(handler: Dispatcher.DispatchHandler) {
    this.handler = handler;
  }

  get rawHeaders(): Fields | undefined {
    const raw = (this.#chosen?.upstream as Fields | undefined)?.rawHeaders;
    if (!this.#addedHeaders || !raw) return raw;
    const added = this.#addedHeaders;
    if (!Array.isArray(raw)) return { ...raw, ...added };
    // Names and values alternate.
    const kept = raw.filter((_, index) => !Object.hasOwn(added, `${raw[index - (index % 2)]}`.toLowerCase()));
    return [...kept, ...Object.entries(added).flatMap((pair) => pair.map((text) => Buffer.from(text)))];
  }

  get wasRedirected(): boolean {
    return this.#hasRedirected || !!this.#attempts?.some(({ wasRedirected }) => wasRedirected);
  }

  get rawTrailers(): Fields | undefined {
    return (this.#chosen?.upstream as Fields | undefined)?.rawTrailers;
  }

  track(attempt: AttemptHandler): void {
    this.#hasRedirected = this.wasRedirected;
    this.#attempts = this.#attempts ? [...this.#attempts.filter(({ isOpen }) => isOpen), attempt] : [attempt];
  }

  pause(): void {
    this.paused = true;
    this.#chosen?.upstream?.pause();
  }

  resume(): void {
    this.paused = false;
    this.#chosen?.resumeIfChosen();
  }

  abort(reason: Error): void {
    if (this.aborted) return;
    this.aborted = true;
    this.reason = reason ?? new DOMException('The request was aborted', 'AbortError');
    if (!this.#chosen) this.abortCall?.(this.reason);
    const isStreaming = this.#chosen?.isChosen;
    for (const attempt of this.#attempts ?? []) attempt.abort(this.reason);
    if (!isStreaming) this.fail(this.reason);
  }

  fail(error: unknown): void {
    if (this.#isOver) return;
    this.#isOver = true;
    this.handler.onResponseError?.(this, error as Error);
  }

  /** `added` are headers for the layers above, which cannot see this call. */
  deliver(attempt: AttemptHandler, added?: Record<string, string>): void {
    if (this.#isOver) return;
    this.#chosen = attempt;
    this.#addedHeaders = added;
    if (added) attempt.parsed = { ...attempt.parsed, ...added };
    try {
      attempt.forward();
      this.#isOver = true;
    } catch (error) {
      this.abort(error as Error);
    }
  }

  /** Delivers what `fallback` or `reconcile` gave. */
  async deliverOwn(response: Response): Promise<void> {
    const body = Buffer.from(await response.arrayBuffer());
    const attempt = AttemptHandler.holding(this, response, body);
    this.deliver(attempt);
  }
}
