import type { Call } from './call.js';
import type { Explanation } from './explain.js';
import { runCall } from './loop.js';
import { release } from './release.js';

/** Gives a call's result in place of `failure`: what it would have thrown, or its last failing value. */
export type Fallback<Result> = (failure: unknown, explanation: Explanation) => Result | PromiseLike<Result>;

/** Runs a policy's call, and its fallback if the dependency turns out unavailable. */
export const runWithFallback = (call: Call): Promise<unknown> =>
  call.settings.fallback ? fallBack(call, call.settings.fallback) : runCall(call);

async function fallBack(call: Call, fallback: Fallback<unknown>): Promise<unknown> {
  const running = runCall(call);
  const failure = await running.catch((error) => error);
  const { explanation } = call;
  // A fallback is often another way to do the same thing, which an unsafe call may have done already.
  const isUnsafe = call.mayHaveApplied && !call.isIdempotent;
  if (!explanation || isUnsafe || call.aborting || /permanent|unsafe/.test(explanation.reason)) return running;
  const value = await fallback(failure, explanation);
  // The answer may be the failing response itself, or a new one around its body.
  if ((value as Response | undefined)?.body !== (failure as Response | undefined)?.body) release(failure);
  return value;
}
