import { isResponse } from '../classify/status.js';
import type { Classification } from '../classify/verdict.js';
import type { Circuit, Pass } from '../control/circuit.js';
import type { Call } from './call.js';
import { emit } from './events.js';
import { registry } from './explain.js';
import type { FailedAttempt } from './options.js';
import { race } from './race.js';
import { release } from './release.js';
import type { Replica } from './targets.js';

/** One try of a call's operation, from its admission to its verdict. */
export class Attempt implements Pass {
  declare readonly call: Call;
  /** Counted from 1. Unset until it starts. */
  declare ordinal: number;
  declare startedAt: number;
  /** Calls begun before it. A later one may be nested in it. */
  declare callsBefore: number;
  /** What it threw or returned. */
  declare result: unknown;
  declare threw: boolean | undefined;
  /** Set once it has failed. */
  declare verdict: Classification | undefined;
  /** The verdict before `shouldRetry` had its say. */
  declare ownVerdict: Classification | undefined;
  declare controller: AbortController | undefined;
  /** The circuit that let it through. */
  declare circuit: Circuit | undefined;
  declare replica: Replica | undefined;
  /** It holds a token of the retry budget. */
  declare isRetry: boolean | undefined;
  declare isHedge: boolean | undefined;
  declare epoch: number;
  declare probe: number | undefined;

  constructor(call: Call) {
    this.call = call;
  }

  launch(now: number, next: (attempt: Attempt) => unknown): Promise<unknown> {
    const { call } = this;
    // Kept until now, since a call that is stopped while it waits hands it to the caller.
    if (call.last) release(call.last.result);
    this.ordinal = ++call.attempts;
    this.startedAt = now;
    this.callsBefore = registry().calls;
    if (call.settings.onEvent) emit(call.settings, { type: 'attempt', attempt: this.ordinal });
    return race(this, invoke, call.nextTimeoutMs(), call.deadlineAt - now, next);
  }

  /** Whether it failed, as far as anyone can say without asking `isFailure`. */
  hasFailed(): boolean {
    return this.threw || (isResponse(this.result) && this.result.status >= 400);
  }

  useController(): AbortController {
    this.controller ??= new AbortController();
    return this.controller;
  }

  describe(): FailedAttempt {
    const { threw, result, ordinal } = this;
    return { error: threw && result, value: threw ? undefined : result, attempt: ordinal };
  }
}

const invoke = (attempt: Attempt): unknown => attempt.call.invoke(attempt);

/** Awaits a hook as if it were an attempt, and throws if an abort, the deadline or `timeoutMs` comes first. */
export const consult = <T>(call: Call, hook: (attempt: Attempt) => T, timeoutMs = Infinity): Promise<Awaited<T>> =>
  race(new Attempt(call), hook, timeoutMs, call.deadlineAt - call.settings.clock.now(), ({ threw, result }) => {
    if (threw) throw result;
    return result;
  }) as Promise<Awaited<T>>;
