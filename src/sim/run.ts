import type { Fields } from '../classify/verdict.js';
import type { PolicyOptions } from '../engine/policy-options.js';
import { seededRandom } from '../testing/seeded-random.js';
import { virtualClock } from '../testing/virtual-clock.js';
import type { Measures } from './measures.js';
import { deliver, relay, SIMULATED_ERROR, SUCCESS, startServer } from './network.js';
import { type FullPlan, isBatch, MOST_AT_ONCE } from './plan.js';
import { Workers } from './pool.js';
import { type Ending, type RecordedCall, Recorder } from './recorder.js';
import type { Batch, Traffic } from './scenario.js';
import type { Moment } from './timeline.js';

/** What makes a simulated client's calls. A `Policy` is one. */
export interface Client {
  run(operation: (context?: { target?: unknown }) => Promise<unknown>): Promise<unknown>;
  /** Anything but `'closed'` shows as an open breaker. */
  readonly state?: string;
}

/** Makes one client, given the plan's options with the run's `clock` and `random`. */
export type ClientFactory = (options: PolicyOptions & Required<Pick<PolicyOptions, 'clock' | 'random'>>) => Client;

/** The policy on trial sends or holds so much that the run was stopped. */
export class RunawayError extends Error {
  override readonly name = 'RunawayError';
  readonly code = 'SECONDWIND_RUNAWAY';
}

export interface Trial {
  readonly createClient: ClientFactory;
  readonly hasRetryContext: boolean;
  onProgress(share: number): void;
}

interface SimulatedCall extends RecordedCall {
  readonly index: number;
  readonly key: number;
  readonly chain: readonly Client[];
  attempts: number;
}

/** How long calls may go on after the traffic has ended. A batch gets this for each 5,000 calls. */
const PATIENCE_MS = 600_000;
const SPARE_REQUESTS = 500_000;
const MOST_REQUESTS_A_CALL = 20;
/** Stops a policy that spins on its timers, and sends nothing. */
const MOST_TIMERS_A_REQUEST = 10;

/** Plays a plan once. Arrivals, the server and the clients each draw from their own stream, so all policies meet the same calls. */
export async function runOnce(plan: FullPlan, trial: Trial, seed: number): Promise<[Measures, Moment[]]> {
  const { load, fault, fanOut, layers, pool } = plan;
  const expectedCalls = isBatch(load) ? load.calls : (plan.clients * load.callsPerSecond * load.durationMs) / 1000;
  const endsAt = isBatch(load) ? PATIENCE_MS * Math.ceil(load.calls / 5000) : load.durationMs + PATIENCE_MS;
  const mostRequests = SPARE_REQUESTS + MOST_REQUESTS_A_CALL * expectedCalls * fanOut;
  const clock = virtualClock({ maxTimers: MOST_TIMERS_A_REQUEST * mostRequests });
  const arrivals = seededRandom(3 * seed);
  const world = { clock, random: seededRandom(3 * seed + 1) };
  const options = { ...plan.options, clock, random: seededRandom(3 * seed + 2) };
  const chains = Array.from({ length: plan.clients }, () =>
    Array.from({ length: layers }, () => trial.createClient(options)),
  );
  const workersOf = new Map<readonly Client[], Workers>(
    pool && chains.map((chain) => [chain, new Workers(pool, clock)]),
  );
  const server = startServer(plan, world);
  const recorder = new Recorder(plan);
  let isLoadOver = false;
  let finish: (tookMs: number) => void;
  let stop: (error: unknown) => void;

  function serve(call: SimulatedCall, target: unknown): Promise<unknown> {
    const now = clock.now();
    const inFault = !!fault && now >= fault.fromMs && now < fault.toMs;
    recorder.onRequest(now);
    if (recorder.requests > SPARE_REQUESTS + MOST_REQUESTS_A_CALL * recorder.calls * fanOut) {
      stop(new RunawayError(`ran away, with ${recorder.requests} requests for ${recorder.calls} calls`));
    }
    try {
      const reply = server({ now, inFault, call: call.index, key: call.key, attempt: ++call.attempts, target });
      if (!(reply instanceof Promise)) return deliver(world, reply);
      // The wrapper keeps a failing reply apart from a bug.
      return reply.then((late) => [deliver(world, late)]).then(([delivery]) => delivery, abandon);
    } catch (error) {
      return abandon(error);
    }
  }

  /** A bug in the scenario must not pass for a failure of the server. */
  const abandon = (error: unknown): Promise<never> => new Promise(() => stop(error));

  const send = (call: SimulatedCall, layer = 0): Promise<unknown> =>
    (call.chain[layer] as Client).run((context) =>
      layer === layers - 1 ? serve(call, context?.target) : relay(world, send(call, layer + 1), trial.hasRetryContext),
    );

  async function sendAll(call: SimulatedCall): Promise<unknown> {
    const results = await Promise.all(Array.from({ length: fanOut }, () => send(call)));
    return results.every((result) => result === SUCCESS) && SUCCESS;
  }

  function perform(call: SimulatedCall): Promise<unknown> {
    if (call.isLocal) return deliver(world);
    return fanOut > 1 ? sendAll(call) : send(call);
  }

  function begin(chain: readonly Client[]): Promise<void> {
    const startedAt = clock.now();
    const key = arrivals();
    const counts = plan.counts ? plan.counts(key) : true;
    const isLocal = key < (pool?.localShare ?? 0);
    const call = { index: recorder.calls, key, chain, attempts: 0, startedAt, counts, isLocal };
    recorder.onCall(call);
    if ((recorder.calls - recorder.ended) * fanOut > MOST_AT_ONCE) {
      stop(new RunawayError(`ran away, with over ${MOST_AT_ONCE} unfinished calls at once`));
    }
    const end = (ending: Ending): void => {
      recorder.onEnd(call, clock.now() - startedAt, ending);
      if (isLoadOver && recorder.ended === recorder.calls) finish(clock.now());
    };
    const workers = workersOf.get(chain);
    return (workers ? workers.run(() => perform(call)) : perform(call)).then(
      (result) => end(result === SUCCESS ? 'success' : 'failure'),
      (error: Fields | undefined) => {
        const isExpected = Object.getPrototypeOf(error ?? {}) === SIMULATED_ERROR || /^SECONDWIND/.test(error?.code);
        if (isExpected) end(error?.code === 'SECONDWIND_CIRCUIT_OPEN' ? 'refused' : 'failure');
        else stop(error);
      },
    );
  }

  function arrive({ callsPerSecond, durationMs, burst = 1 }: Traffic): void {
    const meanGapMs = (1000 * burst) / (callsPerSecond * chains.length);
    const scheduleNext = (): void => {
      const gapMs = -meanGapMs * Math.log(1 - arrivals());
      isLoadOver = clock.now() + gapMs >= durationMs;
      if (!isLoadOver) clock.setTimer(onArrival, gapMs);
      else if (!recorder.calls) finish(0);
    };
    const onArrival = (): void => {
      const chain = chains[Math.floor(arrivals() * chains.length)] as Client[];
      for (let sent = 0; sent < burst; sent++) begin(chain);
      scheduleNext();
    };
    scheduleNext();
  }

  async function work(chain: readonly Client[], { calls }: Batch): Promise<void> {
    while (!isLoadOver) {
      isLoadOver = recorder.calls + 1 >= calls;
      await begin(chain);
    }
  }

  function sample(): void {
    const { timeline } = recorder;
    const open = chains.filter(([client]) => (client?.state ?? 'closed') !== 'closed').length;
    timeline.at(clock.now()).open = open / chains.length;
    trial.onProgress(Math.min(1, recorder.ended / expectedCalls));
    clock.setTimer(sample, timeline.sliceMs);
  }

  const tookMs = await clock.run(
    new Promise<number>((resolve, reject) => {
      [finish, stop] = [resolve, reject];
      clock.setTimer(() => finish(Infinity), endsAt);
      sample();
      if (!isBatch(load)) return arrive(load);
      for (let worker = 0; worker < load.workers; worker++) for (const chain of chains) work(chain, load).catch(stop);
    }),
  );
  return [recorder.measures(tookMs), recorder.timeline.moments()];
}
