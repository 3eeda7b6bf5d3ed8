import type { Comparison, Row } from './compare.js';

/** Whether to ship one policy, over all the scenarios that were run. */
export interface Advice {
  readonly policy: string;
  readonly ship: boolean;
  /** The option to look at first, if one is to blame. */
  readonly option: string | undefined;
  /** One line. */
  readonly text: string;
}

const MOST_NAMED = 3;

const fallsShort = ({ checks, error }: Row): boolean => !!error || checks.some(({ isMet }) => !isMet);

/** The option that is blamed most often. One that a further run has shown to be at fault goes before any guess. */
function likeliestOption(rows: readonly Row[]): string | undefined {
  const suspects = rows.flatMap(({ suspect }) => suspect ?? []);
  const proven = suspects.filter(({ withoutIt }) => withoutIt);
  const options = (proven.length ? proven : suspects).map(({ option }) => option);
  const votes = (option: string): number => options.filter((other) => other === option).length;
  return options.toSorted((a, b) => votes(b) - votes(a))[0];
}

function listOf(names: readonly string[]): string {
  const shown = names.length > MOST_NAMED ? [...names.slice(0, 2), `${names.length - 2} more`] : names;
  return new Intl.ListFormat('en-GB').format(shown);
}

function adviceFor(policy: string, comparisons: readonly Comparison[]): Advice {
  const missesIn = ({ rows }: Comparison): Row[] =>
    rows.filter((row) => row.isOnTrial && row.name === policy && fallsShort(row));
  const missed = comparisons.filter((comparison) => missesIn(comparison).length);
  const option = likeliestOption(missed.flatMap(missesIn));
  const subject = policy === 'defaults' ? 'the default policy' : policy;
  if (!missed.length) {
    const where =
      comparisons.length > 1 ? `all ${comparisons.length} scenarios that were run` : comparisons[0]?.scenario;
    return { policy, ship: true, option, text: `Ship ${subject}: it holds up in ${where}.` };
  }
  const where = listOf(missed.map(({ scenario }) => scenario));
  const next = option ? ` Look at the ${option} option.` : '';
  return { policy, ship: false, option, text: `Do not ship ${subject} yet: it falls short in ${where}.${next}` };
}

/** One piece of advice for each policy on trial. */
export function adviceOf(comparisons: readonly Comparison[]): Advice[] {
  const onTrial = comparisons.flatMap(({ rows }) => rows.filter(({ isOnTrial }) => isOnTrial));
  return [...new Set(onTrial.map(({ name }) => name))].map((policy) => adviceFor(policy, comparisons));
}
