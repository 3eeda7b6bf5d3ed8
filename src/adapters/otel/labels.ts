const MOST_NAMES = 100;
const MOST_ORIGINS = 20;
/** OpenTelemetry's word for a value that is left out. */
const OTHER = '_OTHER';

export const isOrigin = (policy: string | undefined): boolean => !!policy && /^https?:\/\//.test(policy);

/** Gives each policy its label. Origins come from data, so they cannot crowd out the names that were chosen. */
export function policyLabels(): (policy: string | undefined) => string {
  const names = new Set<string>();
  const origins = new Set<string>();
  return (policy) => {
    if (!policy) return 'unnamed';
    const [known, most] = isOrigin(policy) ? [origins, MOST_ORIGINS] : [names, MOST_NAMES];
    if (known.size < most) known.add(policy);
    return known.has(policy) ? policy : OTHER;
  };
}
