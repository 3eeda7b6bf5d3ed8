import type { Random } from '../control/system.js';
import type { PolicyOptions } from '../engine/policy-options.js';
import type { VirtualClock } from '../testing/virtual-clock.js';
import type { Measures } from './measures.js';

/** The time and chance that a server must use, so that a seed repeats. */
export interface World {
  readonly clock: Pick<VirtualClock, 'now' | 'sleep' | 'setTimer'>;
  readonly random: Random;
}

/** One attempt, as it reaches the server. */
export interface SimulatedRequest {
  readonly now: number;
  /** Whether `now` is within the plan's `fault`. */
  readonly inFault: boolean;
  /** The call's place among all calls, from 0. */
  readonly call: number;
  /** A random number below 1, the same on every attempt of a call. It stands for a user or a shard. */
  readonly key: number;
  /** Counts the call's requests, from 1. */
  readonly attempt: number;
  /** Set if the policy has `targets`. */
  readonly target: unknown;
}

/** How the server answers. */
export interface Reply {
  /** Infinity hangs. Default: 10 to 30, at random. */
  latencyMs?: number;
  /** From 400, the attempt throws an error with `status` and `headers`. Default 200. */
  status?: number;
  headers?: Record<string, string>;
  /** The attempt throws an error with this code, such as `'ECONNREFUSED'`. Default none. */
  code?: string;
}

/** Answers one attempt. `undefined` is an ordinary success. */
export type Server = (request: SimulatedRequest) => Reply | undefined | Promise<Reply | undefined>;

/** A stretch of virtual time. */
export interface Period {
  fromMs: number;
  toMs: number;
}

/** Calls that arrive at random, however the earlier ones fare. */
export interface Traffic {
  /** For each client. */
  callsPerSecond: number;
  durationMs: number;
  /** The calls arrive so many at once, at the same mean rate. Default 1. */
  burst?: number;
}

/** A list of calls that workers share, each taking the next when its last has ended. */
export interface Batch {
  calls: number;
  /** For each client. */
  workers: number;
}

/** The workers that each client has, like a web server's threads. A call holds one until it ends. */
export interface Pool {
  workers: number;
  /** A call that has waited this long for a worker fails. */
  patienceMs: number;
  /** Calls whose `key` is below this need a worker for 10 to 30 ms, and no server. */
  localShare: number;
}

/** What to simulate. */
export interface Plan {
  /** Each has a policy of its own. Default 1. */
  clients?: number;
  load: Traffic | Batch;
  /** Makes the server, once for each run. */
  server(world: World): Server;
  /** Default none. */
  fault?: Period;
  /** The calls that are measured. Default: those that begin during the fault, or in a batch all of them. */
  measure?: Period;
  /** Picks by `key` the calls whose success, latency and recovery count. Load covers every call. Default: all. */
  counts?(key: number): boolean;
  /** Default none: any number of calls run at once. */
  pool?: Pool;
  /** Services in a chain, the client included, that each call the next through the policy. Default 1. */
  layers?: number;
  /** A call sends so many requests side by side, and needs them all. Default 1. */
  fanOut?: number;
  /** Options beneath those of the policy on trial, such as `timeoutMs`. Default none. */
  options?: PolicyOptions;
  /** After the fault, a call counts as back to normal if it succeeds within this time. Default 1000. */
  normalMs?: number;
  /** The measures are the means of so many runs. Default 1. */
  runs?: number;
}

/** Bounds on a result's measures. */
export type Goals = { readonly [Name in keyof Measures]?: { min?: number; max?: number } };

/** The numbers of a scenario that a user may change. One whose name ends in `Share` is at most 1. */
export type Numbers = Record<string, number>;

/** A situation to try policies in. */
export interface Scenario<Own extends Numbers = Numbers> {
  readonly name: string;
  /** Default none. */
  readonly numbers?: Own;
  /** What happens, in one sentence. Default: the name. */
  describe?(numbers: Own): string;
  plan(numbers: Own): Plan;
  /** What a good policy achieves with the scenario's own numbers. Default none. */
  readonly goals?: Goals;
  /** Policies worth comparing here, beside the usual ones, by name. Default none. */
  readonly rivals?: Readonly<Record<string, PolicyOptions>>;
}

/** Gives the scenario back, with types for its numbers. */
export const defineScenario = <Own extends Numbers>(scenario: Scenario<Own>): Scenario<Own> => scenario;
