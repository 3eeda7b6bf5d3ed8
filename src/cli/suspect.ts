import type { PolicyOptions } from '../engine/policy-options.js';
import type { Measures } from '../sim/index.js';
import type { Outcome } from './outcome.js';

/** The option to look at when a policy misses a goal. */
export interface Suspect {
  readonly option: string;
  /** What a run without the option showed. Unset if the option is only one that governs the missed measure. */
  readonly withoutIt?: 'holds up' | 'misses fewer goals';
}

type Options = readonly [keyof PolicyOptions, ...(keyof PolicyOptions)[]];

const FOR_SUCCESS: Options = ['maxAttempts', 'timeoutMs', 'deadlineMs', 'breaker', 'budget'];
const FOR_LOAD: Options = ['budget', 'breaker', 'maxAttempts', 'baseDelayMs', 'hedge'];
const FOR_RECOVERY: Options = ['breaker', 'timeoutMs', 'budget', 'maxAttempts'];
const FOR_WAITS: Options = ['deadlineMs', 'maxDelayMs', 'baseDelayMs', 'maxAttempts', 'timeoutMs'];

/** The options that govern each measure, likeliest first. */
const GOVERNED_BY: Record<keyof Measures, Options> = {
  calls: FOR_SUCCESS,
  success: FOR_SUCCESS,
  successes: FOR_SUCCESS,
  requests: FOR_LOAD,
  load: FOR_LOAD,
  peak: FOR_LOAD,
  backMs: FOR_RECOVERY,
  immediate: FOR_RECOVERY,
  p50Ms: FOR_WAITS,
  p99Ms: FOR_WAITS,
  p999Ms: FOR_WAITS,
  tookMs: FOR_WAITS,
};

const missCount = ({ checks, error }: Outcome): number =>
  error ? Infinity : checks.filter(({ isMet }) => !isMet).length;

function guess(options: PolicyOptions, { checks }: Outcome, baseline?: Measures): Suspect | undefined {
  const miss = checks.find(({ isMet }) => !isMet);
  if (!miss || miss.value === null) return undefined;
  // Calls that fail although no retry gets them through were refused, and not tried too few times.
  const wereRefused = miss.measure === 'success' && miss.value < (baseline?.success ?? 0);
  const candidates = wereRefused ? FOR_RECOVERY : GOVERNED_BY[miss.measure];
  return { option: candidates.find((option) => option in options) ?? candidates[0] };
}

/** Runs the policy again without each of its options in turn, since a guess could blame an innocent one. */
export async function findSuspect(
  options: PolicyOptions,
  outcome: Outcome,
  baseline: Measures | undefined,
  tryOptions: (options: PolicyOptions) => Promise<Outcome>,
): Promise<Suspect | undefined> {
  let fewestMisses = missCount(outcome);
  let suspect: Suspect | undefined;
  for (const option of Object.keys(options)) {
    if (!fewestMisses) break;
    const misses = missCount(await tryOptions({ ...options, [option]: undefined }));
    if (misses >= fewestMisses) continue;
    fewestMisses = misses;
    suspect = { option, withoutIt: misses ? 'misses fewer goals' : 'holds up' };
  }
  return suspect ?? guess(options, outcome, baseline);
}
