/** A limit is taken to count calls over a second, or over the longest wait that it has asked for, up to a minute. */
const SHORTEST_WINDOW_MS = 1000;
const LONGEST_WINDOW_MS = 60_000;
/** Refusals that last for this share of a window are no longer a slight overshoot. */
const PAUSE_AFTER = 0.2;
/** Beyond this share of a window's attempts, each refusal weighs more, so that a pace far too high falls fast. */
const SLIGHT_SHARE = 0.08;
/** What an accepted attempt adds, as a share of what a refusal takes. About this share ends up refused. */
const GROWTH = 0.01;
/** The same, for a pace that no refusal has confirmed yet. */
const GUESS_GROWTH = 0.5;
/** Lets a fast pace catch up on the time that coarse timers lose. */
const PACE_SLACK_MS = 5;

/** Learns a rate limit from its refusals, and says when the next attempt may go. */
export class Throttle {
  readyAt = -Infinity;
  #windowMs = SHORTEST_WINDOW_MS;
  /** Attempts allowed in a window. */
  #allowed = Infinity;
  /** About as many as were sent in the last window and not refused. */
  #accepted = 0;
  #refused = 0;
  #sentAt = 0;
  #pausedAt = -Infinity;
  #refusedSince = Infinity;
  /** Windows since the last refusal. */
  #calm = 0;
  /** The pace rests on one burst, which may have met a bucket far smaller than its rate. */
  #isGuess = false;

  onSend(now: number): void {
    const decay = Math.exp((this.#sentAt - now) / this.#windowMs);
    this.#accepted = this.#accepted * decay + 1;
    this.#refused *= decay;
    this.#sentAt = now;
    this.readyAt = Math.max(this.readyAt, now - PACE_SLACK_MS) + this.#windowMs / this.#allowed;
  }

  /** The pace grows ever faster while nothing is refused, so that a limit which was lifted is soon forgotten. */
  onAccepted(startedAt: number): void {
    if (startedAt <= this.#pausedAt) return;
    this.#refusedSince = Infinity;
    this.#calm += 1 / Math.max(this.#allowed, 10);
    this.#allowed += this.#step() * (this.#isGuess ? GUESS_GROWTH : GROWTH) * (1 + this.#calm ** 2 / 10);
    if (this.#allowed > 10 * this.#accepted) this.#allowed = Infinity;
  }

  onRefused(now: number, startedAt: number, waitMs = SHORTEST_WINDOW_MS): void {
    this.#calm = 0;
    this.#accepted = Math.max(1, this.#accepted - 1);
    this.#refusedSince = Math.min(this.#refusedSince, now);
    const isUnpaced = this.#allowed === Infinity;
    const isStale = startedAt <= this.#pausedAt;
    // A guess grew fast, and is by now well past the limit.
    if (this.#isGuess && !isUnpaced && !isStale) this.#allowed /= 1 + GUESS_GROWTH;
    if (!isStale) this.#isGuess = isUnpaced;
    const isLonger = waitMs > 2 * this.#windowMs;
    if (!isUnpaced && !isStale && !isLonger && now - this.#refusedSince < PAUSE_AFTER * this.#windowMs) {
      this.#allowed -= this.#step(Math.max(1, ++this.#refused / this.#allowed / SLIGHT_SHARE));
      return;
    }
    this.#refused = 0;
    if (!isStale) this.#pausedAt = now;
    this.#windowMs = Math.min(Math.max(isUnpaced ? SHORTEST_WINDOW_MS : this.#windowMs, waitMs), LONGEST_WINDOW_MS);
    this.#allowed = this.#accepted;
    this.pauseUntil(now + waitMs);
  }

  /** Nothing has been sent for so long that the limit, or the pause, may be gone. */
  isStale(now: number): boolean {
    return this.readyAt > -Infinity && now > this.#sentAt + 2 * LONGEST_WINDOW_MS;
  }

  pauseUntil(at: number): void {
    this.readyAt = Math.max(this.readyAt, at);
  }

  /** Each refusal is one attempt too many for its window. */
  #step(weight = 1): number {
    return Math.min(weight, this.#allowed / 4);
  }
}
