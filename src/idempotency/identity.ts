import { IdempotencyError } from './errors.js';

/** Who is calling: an id, or several such as `[tenant, user]`. Keys of different scopes never meet. */
export type Scope = ScopePart | readonly ScopePart[];

/** One id. A missing one is refused. */
export type ScopePart = string | number | bigint | null | undefined;

const LONGEST_KEY = 255;

/** What a missing or mistyped id turns into, in a template. */
const NOT_AN_ID = /^\s*(undefined|null|NaN|\[object \w+\])?\s*$/;

/** A lone surrogate. Hashing reads every one as the same character, so different keys would collide. */
const HALF_A_CHARACTER = /\p{Surrogate}/u;

function scopeText(part: unknown): string {
  const text = typeof part === 'string' || typeof part === 'number' || typeof part === 'bigint' ? `${part}` : '';
  if (NOT_AN_ID.test(text) || HALF_A_CHARACTER.test(text))
    throw new IdempotencyError('scope-empty', 'the scope must be a number, or text that is well formed and not empty');
  return `${text.length}:${text}`;
}

/** One text for a key in its scope. It never reaches a store unhashed, since a scope may be a credential. */
export function qualify(key: unknown, scope: unknown): string {
  if (typeof key !== 'string' || key.length > LONGEST_KEY || NOT_AN_ID.test(key)) {
    throw new IdempotencyError(
      'key-invalid',
      `it must be text of 1 to ${LONGEST_KEY} characters, and not "undefined" or "null"`,
    );
  }
  if (HALF_A_CHARACTER.test(key)) throw new IdempotencyError('key-invalid', 'it holds half of a surrogate pair');
  return `${Array.isArray(scope) && scope.length ? scope.map(scopeText).join('') : scopeText(scope)}/${key.length}:${key}`;
}
