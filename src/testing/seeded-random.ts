import { check } from '../control/check.js';
import type { Random } from '../control/system.js';

/** Makes a random source that gives the same numbers for the same whole-number seed. Default seed 1. */
export function seededRandom(seed = 1): Random {
  check('seed', seed, (value) => !Number.isSafeInteger(value) && 'a whole number');
  // A counter passed through MurmurHash3's finaliser. The seed is mixed too, so that near seeds give unrelated runs.
  let counter = mix(mix(seed | 0) ^ Math.floor(seed / 2 ** 32));
  return () => {
    counter = (counter + 0x9e3779b9) | 0;
    return (mix(counter) >>> 0) / 2 ** 32;
  };
}

function mix(value: number): number {
  const once = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  const twice = Math.imul(once ^ (once >>> 13), 0xc2b2ae35);
  return twice ^ (twice >>> 16);
}
