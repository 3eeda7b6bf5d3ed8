import { IdempotencyError } from '../errors.js';

/** The draft standard quotes a key, and Stripe does not. */
export function parseKey(header: string): string {
  const key = header.trim();
  if (key[0] !== '"') return key;
  const quoted = /^"((?:[^"\\]|\\["\\])*)"$/.exec(key)?.[1];
  if (quoted === undefined)
    throw new IdempotencyError('key-invalid', 'it must be one quoted string, on one header line');
  return quoted.replace(/\\(.)/g, '$1');
}

/** Why a retry might spell this key another way, and so run twice. `undefined` if it would not. */
export function ambiguityOf(header: string): string | undefined {
  if (/[^\t -~]/.test(header)) return 'it must be ASCII, since clients encode other characters in different ways';
  if (!header.includes(',') || header.trimStart()[0] === '"') return;
  // Servers join header lines with a comma and a space, and some proxies with a comma alone.
  const parts = header.split(',').map((part) => part.replaceAll('"', ''));
  const looksJoined = /,\s|^,|,$/.test(header) || new Set(parts).size === 1;
  return looksJoined ? 'it must be on one header line, and in quotes if it holds a comma' : undefined;
}
