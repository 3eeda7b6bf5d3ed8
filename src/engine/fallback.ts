import { consult } from './attempt.js';
import type { Call } from './call.js';
import { type Explanation, innerEnding } from './explain.js';
import { runCall } from './loop.js';
import { release } from './release.js';
import { unwatch, watch } from './signals.js';

/** Gives a call's result in place of `failure`: what it would have thrown, or its last failing value. */
export type Fallback<Result> = (failure: unknown, explanation: Explanation) => Result | PromiseLike<Result>;

/** Runs a policy's call, and its fallback if the dependency turns out unavailable. */
export const runWithFallback = (call: Call): Promise<unknown> =>
  call.settings.fallback ? fallBack(call, call.settings.fallback) : runCall(call);

async function fallBack(call: Call, fallback: Fallback<unknown>): Promise<unknown> {
  const running = runCall(call);
  const failure = await running.catch((error) => error);
  const { explanation } = call;
  if (!explanation || call.aborting || /permanent|unsafe/.test(explanation.reason)) return running;
  // A call nested in an attempt that was cut short has its say once it has heard of that.
  if (call.last?.controller?.signal?.aborted) await call.sleepFor(0);
  // A fallback is often another way to do the same thing, and no key protects that.
  const hasEffect = call.effect() || innerEnding(failure, call.serial)?.[2];
  if (call.mayHaveApplied && hasEffect) return running;
  const value = await untilAborted(call, () => fallback(failure, explanation));
  // The answer may be the failing response itself, or a new one around its body.
  if ((value as Response | undefined)?.body !== (failure as Response | undefined)?.body) release(failure);
  return value;
}

/** The deadline may be why the fallback runs, so only an abort cuts it short. */
function untilAborted(call: Call, work: () => unknown): Promise<unknown> {
  call.deadlineAt = Infinity;
  for (const signal of call.signals) watch(signal, call);
  return consult(call, work).finally(() => {
    for (const signal of call.signals) unwatch(signal, call);
  });
}
