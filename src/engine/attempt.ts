import { isResponse } from '../classify/status.js';
import type { Classification } from '../classify/verdict.js';
import type { Pass } from '../control/circuit.js';
import { emit } from './events.js';
import { registry } from './explain.js';
import { release } from './release.js';
import { Step } from './step.js';

/** One try of a call's operation, from its admission to its verdict. */
export class Attempt extends Step implements Pass {
  /** Counted from 1. Unset until it starts. */
  declare ordinal: number;
  declare startedAt: number;
  /** Calls begun before it. A later one may be nested in it. */
  declare callsBefore: number;
  declare threw: boolean | undefined;
  declare error: unknown;
  declare value: unknown;
  /** The verdict before `shouldRetry` had its say. */
  declare ownVerdict: Classification | undefined;
  declare epoch: number;
  declare probe: number | undefined;

  /** What it threw or returned. */
  get result(): unknown {
    return this.threw ? this.error : this.value;
  }

  launch(now: number): unknown {
    const { call } = this;
    // Kept until now, since a call that is stopped while it waits hands it to the caller.
    if (call.last) release(call.last.result);
    this.ordinal = ++call.attempts;
    this.startedAt = now;
    this.callsBefore = registry().calls;
    if (call.settings.onEvent) emit(call.settings, { type: 'attempt', attempt: this.ordinal });
    const timeoutMs = call.nextTimeoutMs();
    const mustRace = Math.min(timeoutMs, call.deadlineAt) < Infinity || call.signals.length;
    return mustRace ? this.race(timeoutMs, invoke, call.deadlineAt - now) : invoke(this);
  }

  /** Whether it failed, as far as anyone can say without asking `isFailure`. */
  hasFailed(): boolean {
    return this.threw || (isResponse(this.value) && this.value.status >= 400);
  }
}

const invoke = (attempt: Attempt): unknown => attempt.call.invoke(attempt);
