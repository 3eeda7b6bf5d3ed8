import type { Call } from './call.js';

/**
 * Sleeps for `ms`, or until the call is woken or its deadline passes, and then gives what `next` gives.
 *
 * `sleep.then(next)` would do the same, but each round would add a promise to a chain, and an endless call would grow
 * without limit. So the first wait keeps the function that settles the caller's promise, and each later round is
 * tied to that directly. The promise of a round that ends in another wait is never settled, and is collected.
 */
export function afterWaiting(call: Call, ms: number, next: (call: Call) => unknown): object {
  const sleeping = call.cancellation.sleep(Math.min(ms, call.remainingMs()));
  sleeping.then(carryOn.bind(call, next));
  // A promise would be followed through one more of its own. A bare `then` is handed the follower's `resolve` itself.
  // biome-ignore lint/suspicious/noThenProperty: it is only ever returned to a promise, which adopts it
  return { then: (settle: (result: unknown) => void) => call.keepCaller(settle) };
}

function carryOn(this: Call, next: (call: Call) => unknown): void {
  const { settleCaller } = this;
  // A sleep that ends at once gets here a microtask before the caller's promise has adopted the wait.
  if (!settleCaller) return void Promise.resolve().then(carryOn.bind(this, next));
  // V8 follows a promise's own `resolve` to whoever awaits it, so an error made in this round shows its caller.
  Promise.resolve(this)
    .then(next)
    .then(settleCaller, (error) => settleCaller(Promise.reject(error)));
}
