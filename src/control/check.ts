/** Tests one option. Returns what was expected if the value is wrong. */
export type Rule = (value: unknown) => string | false;

export type Rules<Options> = { readonly [Name in keyof Options]-?: Rule };

export const isObject = (value: unknown): value is Record<PropertyKey, unknown> =>
  typeof value === 'object' && value !== null;

export const numberThat =
  (test: (value: number) => boolean, expected: string): Rule =>
  (value) =>
    !(typeof value === 'number' && test(value)) && expected;

export const aLimit: Rule = /* @__PURE__ */ numberThat((n) => n >= 0, 'a number >= 0');
export const anAmount: Rule = /* @__PURE__ */ numberThat((n) => n >= 0 && n < Infinity, 'a finite number >= 0');
export const aPositive: Rule = /* @__PURE__ */ numberThat((n) => n > 0, 'a number > 0');
export const aCount: Rule = /* @__PURE__ */ numberThat((n) => n > 0 && !(n % 1), 'a whole number > 0');
export const aFunction: Rule = (value) => typeof value !== 'function' && 'a function';
export const aBoolean: Rule = (value) => typeof value !== 'boolean' && 'a boolean';
export const aString: Rule = (value) => !(typeof value === 'string' && value.trim()) && 'a non-empty string';
export const anObject: Rule = (value) => !isObject(value) && 'an object';

export const oneOf =
  (...choices: unknown[]): Rule =>
  (value) =>
    !choices.includes(value) && `one of ${choices.join(', ')}`;

export const listOf =
  (rule: Rule): Rule =>
  (value) => {
    const expected = Array.isArray(value) ? value.map(rule).find(Boolean) : rule(undefined);
    return !!expected && `an array, each item ${expected}`;
  };

export function fail(message: string): never {
  throw new TypeError(`secondwind: ${message}`);
}

/** Throws a `TypeError` unless the value passes the rule. The value stays out of it, since it may be a secret. */
export function check(name: string, value: unknown, rule: Rule): void {
  const expected = rule(value);
  if (expected) fail(`${name} must be ${expected}`);
}

/** Checks `options` and lays them over a copy of `base`. `undefined` keeps what `base` has. */
export function withOptions<Base extends object>(
  base: Base,
  options: object | undefined,
  rules: Readonly<Record<string, Rule>>,
  prefix = '',
): Base {
  if (options === undefined) return base;
  check(prefix.slice(0, -1) || 'options', options, anObject);
  // On Node 20, adding a property to what a spread has made costs microseconds.
  const merged = Object.assign({} as Record<string, unknown>, base as object);
  for (const name in options) {
    const value = (options as Record<string, unknown>)[name];
    if (value === undefined) continue;
    if (!rules[name]) {
      const isCount = rules.maxAttempts && /(tries|^attempts)$/i.test(name);
      const fix = isCount ? 'maxAttempts, which counts the first try' : oneOf(...Object.keys(rules))(name);
      fail(`unknown option ${prefix}${name}: use ${fix}`);
    }
    check(prefix + name, value, rules[name] as Rule);
    merged[name] = value;
  }
  return merged as Base;
}

/** A function that makes a factory is easily passed as the factory, and is then given the environment as its options. */
export function checkCalled(name: string, options: object | undefined): void {
  if (isObject(options) && options.clock) fail(`pass ${name}(), with its parentheses`);
}
