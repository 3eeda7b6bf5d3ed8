import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { seededRandom, virtualClock } from 'secondwind/testing';

export const coded = (code, fields) => Object.assign(new Error(code), { code }, fields);
export const withStatus = (status, headers) => Object.assign(new Error(`HTTP ${status}`), { status, headers });
export const never = () => new Promise(() => {});

export function down() {
  throw withStatus(503);
}

/** A virtual clock, and options that use it. */
export function virtual(options, seed) {
  const clock = virtualClock();
  return { clock, options: { clock, random: seededRandom(seed), ...options } };
}

/** What the promise rejects with. It is a failure if it resolves. */
export const rejection = (promise) =>
  promise.then(
    (value) => {
      throw new Error(`expected a rejection, got ${value}`);
    },
    (error) => error,
  );

/** Lets a test read a promise's state without awaiting it. */
export function track(promise) {
  const state = { settled: false };
  promise.then(
    (value) => Object.assign(state, { settled: true, value }),
    (error) => Object.assign(state, { settled: true, error }),
  );
  return state;
}

export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

/** Runs an ES module in a process of its own. */
export const runScript = (source, flags = []) =>
  promisify(execFile)(process.execPath, [...flags, '--input-type=module', '-e', source], { timeout: 50_000 });

export async function collectGarbage() {
  for (let round = 0; round < 4; round++) {
    await new Promise(setImmediate);
    globalThis.gc();
  }
}
