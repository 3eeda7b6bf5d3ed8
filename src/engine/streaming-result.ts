// A result may go on streaming after its call has ended, and the caller's signal must still reach it. But a long-lived
// signal must not gather a link for every call. So the link is weak, and whatever streams keeps it alive.
import type { Fields } from '../classify/verdict.js';
import { isObject } from '../control/check.js';
import { unwatch, type Watcher, watch } from './signals.js';

/** How much of a result is searched for streams, breadth first. */
const MOST_VALUES_SEARCHED = 100;
/** One stream may be returned through several nested calls, or by call after call. */
const MOST_LINKS_PER_OBJECT = 16;

const keptAlive = new WeakMap<object, AbortController[]>();
let unwatchWhenCollected: FinalizationRegistry<[AbortSignal, Watcher]> | undefined;

const mayStream = (value: Fields): boolean =>
  typeof value === 'function' ||
  Symbol.asyncIterator in value ||
  'getReader' in value ||
  'releaseLock' in value ||
  'on' in value;

/** The result, and the streams within it, which its caller may keep after dropping the rest. */
function streamsIn(result: object): object[] {
  const found = [result];
  const values: Fields[] = [result];
  try {
    for (const value of values) {
      if (value !== result && mayStream(value)) found.push(value);
      if (ArrayBuffer.isView(value)) continue;
      // A `Response` has its body behind a getter. No other getter is run.
      const members = 'bodyUsed' in value ? [value.body] : membersOf(value, MOST_VALUES_SEARCHED - values.length);
      for (const member of members) if (Object(member) === member && !values.includes(member)) values.push(member);
    }
  } catch {
    // A proxy that throws hides what lies behind it, and nothing more.
  }
  return found;
}

function membersOf(value: Fields, most: number): Fields[] {
  if (most <= 0) return [];
  if (Array.isArray(value)) return value.slice(0, most);
  return Object.keys(value)
    .slice(0, most)
    .map((name) => Object.getOwnPropertyDescriptor(value, name)?.value);
}

/** Passes the signals' abort on to `controller`, for as long as the result, a stream in it or its signal is in use. */
export function linkWhileInUse(signals: readonly AbortSignal[], controller: AbortController, result: unknown): void {
  if (!(isObject(result) || typeof result === 'function') || !globalThis.FinalizationRegistry) return;
  const weak = new WeakRef(controller);
  const watcher: Watcher = { onAbort: ({ reason }) => weak.deref()?.abort(reason) };
  for (const holder of [controller.signal, ...streamsIn(result)]) {
    keptAlive.set(holder, [controller, ...(keptAlive.get(holder)?.slice(0, MOST_LINKS_PER_OBJECT - 1) ?? [])]);
  }
  unwatchWhenCollected ??= new FinalizationRegistry((link) => unwatch(...link));
  for (const signal of signals) {
    unwatchWhenCollected.register(controller, [signal, watcher]);
    watch(signal, watcher);
  }
}
