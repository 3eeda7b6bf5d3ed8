import type { Fields } from '../classify/verdict.js';
import { aBoolean, aFunction, aLimit, anObject, check, type Rules, withOptions } from '../control/check.js';
import { type Clock, type Random, systemClock, systemRandom } from '../control/system.js';
import { aClock } from '../engine/options.js';
import { release } from '../engine/release.js';
import { sleepOn } from './virtual-clock.js';

/** What goes wrong in one call. With neither `error` nor `status`, the call is only delayed. */
export interface Fault {
  /** Thrown by the call. A string such as `'ECONNRESET'` stands for a Node error with that code. */
  error?: unknown;
  /** A fetch answers with it; a function throws an error that carries it. */
  status?: number;
  /** Sent with `status`. */
  headers?: Record<string, string>;
  /** The wait before the outcome, which its signal can abort. Infinity hangs. Default 0. */
  latencyMs?: number;
  /** Lets the real call happen first, as when a response is lost. Default false. */
  applied?: boolean;
}

/** Says which calls go wrong. */
export interface FaultPlan {
  /** One fault for each of the first calls, where `undefined` spares a call; or a function of the call's number, from 1. */
  faults: readonly (Fault | undefined)[] | ((call: number) => Fault | undefined);
  /** The chance that a planned fault happens. Default 1. */
  rate?: number;
  /** Times the latency. Default: the real clock. */
  clock?: Clock;
  /** Decides `rate`. Default `Math.random`. */
  random?: Random;
}

/** A function with faults, which counts its calls. */
export type Faulty<Fn> = Fn & { readonly calls: number };

const PLAN_RULES: Rules<FaultPlan> = {
  faults: (value) => !Array.isArray(value) && aFunction(value) && 'an array or a function',
  rate: (value) => !(typeof value === 'number' && value >= 0 && value <= 1) && 'a number from 0 to 1',
  clock: aClock,
  random: aFunction,
};

const FAULT_RULES: Rules<Fault> = {
  error: () => false,
  status: (value) => !(typeof value === 'number' && value >= 200 && value < 600) && 'an HTTP status',
  headers: anObject,
  latencyMs: aLimit,
  applied: aBoolean,
};

function errorFor(error: unknown): unknown {
  if (typeof error !== 'string') return error;
  return Object.assign(new Error(`injected ${error}`), { code: error });
}

function inject<Args extends unknown[], Result>(
  target: (...args: Args) => Result,
  plan: FaultPlan,
  answer: (status: number, headers: Record<string, string> | undefined) => Awaited<Result>,
): Faulty<(...args: Args) => Promise<Awaited<Result>>> {
  check('the function', target, aFunction);
  check('faults', plan?.faults, PLAN_RULES.faults);
  const defaults = { faults: plan.faults, rate: 1, clock: systemClock, random: systemRandom };
  const { faults, rate, clock, random } = withOptions(defaults, plan, PLAN_RULES);

  async function faulty(this: unknown, ...args: Args): Promise<Awaited<Result>> {
    const call = ++faulty.calls;
    const planned = typeof faults === 'function' ? faults(call) : faults[call - 1];
    const happens = planned && (rate === 1 || random() < rate);
    const { error, status, headers, latencyMs, applied } = withOptions<Fault>(
      {},
      happens ? planned : undefined,
      FAULT_RULES,
      'fault.',
    );
    const isReplaced = error !== undefined || status;
    const result = applied ? await target.apply(this, args) : undefined;
    if (isReplaced) release(result);
    const signal = args.map((arg) => (arg as Fields | undefined)?.signal).findLast(Boolean);
    if (latencyMs) await sleepOn(clock, latencyMs, signal);
    if (!isReplaced) return applied ? (result as Awaited<Result>) : await target.apply(this, args);
    if (error === undefined) return answer(status as number, headers);
    throw errorFor(error);
  }
  faulty.calls = 0;
  return faulty;
}

/** Wraps a function so that its calls fail or lag as planned. */
export const faultyFunction = <Args extends unknown[], Result>(
  fn: (...args: Args) => Result,
  plan: FaultPlan,
): Faulty<(...args: Args) => Promise<Awaited<Result>>> =>
  inject(fn, plan, (status, headers) => {
    throw Object.assign(new Error(`injected HTTP ${status}`), { status, headers });
  });

/** The shape of `fetch`. */
export type Fetch = (input: string | URL | Request, init?: RequestInit) => Promise<Response>;

/** Wraps a fetch so that its requests fail or lag as planned. */
export const faultyFetch = (fetch: Fetch, plan: FaultPlan): Faulty<Fetch> =>
  inject(fetch, plan, (status, headers) => new Response(null, { status, headers }));
