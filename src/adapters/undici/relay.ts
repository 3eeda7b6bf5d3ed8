import type { Dispatcher } from 'undici';
import type { Fields } from '../../classify/verdict.js';
import type { Call } from '../../engine/call.js';
import { Exchange } from './exchange.js';

/** The one controller that the caller's handler holds, whichever attempt answers. */
export class Relay implements Dispatcher.DispatchController {
  aborted = false;
  paused = false;
  reason: Error | null = null;
  call: Call | undefined;
  readonly handler: Dispatcher.DispatchHandler;
  /** Those that may still be open. */
  #exchanges: Exchange[] | undefined;
  #chosen: Exchange | undefined;
  #isOver = false;
  #isMarked = false;

  constructor(handler: Dispatcher.DispatchHandler) {
    this.handler = handler;
  }

  get rawHeaders(): Fields | undefined {
    const raw = (this.#chosen?.upstream as Fields | undefined)?.rawHeaders;
    if (!this.#isMarked || !raw) return raw;
    if (!Array.isArray(raw)) return { ...raw, 'x-should-retry': 'false' };
    return [...raw, Buffer.from('x-should-retry'), Buffer.from('false')];
  }

  get rawTrailers(): Fields | undefined {
    return (this.#chosen?.upstream as Fields | undefined)?.rawTrailers;
  }

  track(exchange: Exchange): void {
    this.#exchanges = this.#exchanges ? [...this.#exchanges.filter(({ isOpen }) => isOpen), exchange] : [exchange];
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
    if (!this.#chosen) this.call?.onAbort(this);
    const isStreaming = this.#chosen?.isChosen;
    for (const exchange of this.#exchanges ?? []) exchange.abort(this.reason);
    if (!isStreaming) this.fail(this.reason);
  }

  fail(error: unknown): void {
    if (this.#isOver) return;
    this.#isOver = true;
    this.handler.onResponseError?.(this, error as Error);
  }

  /** `mustMark` tells the layers above, which cannot see this call, not to retry the response again. */
  deliver(exchange: Exchange, mustMark: boolean): void {
    if (this.#isOver) return;
    this.#chosen = exchange;
    this.#isMarked = mustMark && !exchange.parsed?.['x-should-retry'];
    if (mustMark) exchange.parsed = { ...exchange.parsed, 'x-should-retry': 'false' };
    try {
      exchange.forward();
      this.#isOver = true;
    } catch (error) {
      this.abort(error as Error);
    }
  }

  /** Delivers what `fallback` or `reconcile` gave. */
  async deliverOwn(response: Response): Promise<void> {
    const body = Buffer.from(await response.arrayBuffer());
    const exchange = Exchange.holding({ relay: this, redirected: false }, response, body);
    this.deliver(exchange, false);
  }
}
