import { nextSlowMs, type Routes } from '../control/routes.js';

/** A read that has been silent this long may have hung. */
const SILENCE_MS = 30_000;
/** On a route that is known to be slow, it must also have taken this many times as long as usual. */
const TIMES_USUAL = 2;
const FIRST_CREDIT = 1;
const CREDIT_PER_READ = 0.1;
const MOST_CREDIT = 3;
/** Without credit, a read must be this old, and so must the latest copy. */
const FREE_COPY_MS = 60_000;

/** When to send a second copy of a read that has no timeout. The first is never cut off, since it may only be slow. */
export class Rescue {
  readonly #routes: Routes;
  #credit = FIRST_CREDIT;
  #lastCopyAt = -Infinity;
  /** About as long as the slowest recent success on any route. */
  #slowMs = 0;

  constructor(routes: Routes) {
    this.#routes = routes;
  }

  /** A read is starting. Gives the time after which it may be copied. */
  begin(route: string): number {
    if (this.#credit < MOST_CREDIT) this.#credit += CREDIT_PER_READ;
    return Math.max(SILENCE_MS, TIMES_USUAL * this.#routes.slowMs(route));
  }

  /** Whether a read that began `ageMs` ago may be copied now. More may have been learnt of its route meanwhile. */
  allows(route: string, ageMs: number, now: number): boolean {
    if (ageMs < TIMES_USUAL * this.#routes.slowMs(route)) return false;
    if (this.#credit >= 1) return true;
    // A caller that is stuck starts no more reads, and so would never earn the credit.
    return ageMs >= Math.max(FREE_COPY_MS, TIMES_USUAL * this.#slowMs) && now - this.#lastCopyAt >= FREE_COPY_MS;
  }

  spend(now: number): void {
    if (this.#credit >= 1) this.#credit--;
    this.#lastCopyAt = now;
  }

  /** An attempt has succeeded after `ms`. A copy that wins shows that reads are hanging, and pays for two more. */
  onSuccess(route: string, ms: number, wasCopy: boolean): void {
    this.#routes.addDuration(route, ms);
    this.#slowMs = nextSlowMs(this.#slowMs, ms);
    if (wasCopy) this.#credit += 2;
  }
}
