import type { Fields } from '../classify/verdict.js';
import { aFunction, check, fail, isObject } from '../control/check.js';
import { safetyOf } from './operation.js';
import type { Settings } from './options.js';
import type { Safety, Transport } from './transport.js';

/** How much of the arguments is searched for streams, breadth first, through arrays and plain objects. */
const MOST_VALUES_SEARCHED = 1000;

/** Whether a value that can be read only once has been, or may have been. `undefined` for any other value. */
function hasBeenRead(value: Fields): boolean | undefined {
  // A Node stream, then a `Request` or a `Response`.
  if (typeof value.readableDidRead === 'boolean')
    return value.readableDidRead || value.destroyed || value.readableFlowing !== null;
  if (typeof value.bodyUsed === 'boolean') return value.bodyUsed || !!value.body?.locked;
  if (typeof value.getReader === 'function') return isDisturbed(value as ReadableStream);
  // An iterator does not say.
  if (typeof value.next === 'function' && Symbol.iterator in value) return true;
  if (typeof value.pipe === 'function' && typeof value.on === 'function') return true;
  return Symbol.asyncIterator in value ? true : undefined;
}

function isDisturbed(stream: ReadableStream): boolean {
  try {
    // No field tells, but a response refuses a stream that has been read, and leaves any other as it is.
    return !new Response(stream);
  } catch {
    return true;
  }
}

/** The streams and iterators among the arguments, but for those that had ended before the call, such as a parsed request. */
function streamsAmong(args: unknown[]): Fields[] {
  const streams: Fields[] = [];
  const values = args.filter(isObject) as Fields[];
  for (const value of values) {
    if (hasBeenRead(value) !== undefined) {
      if (value.readableEnded !== true && value.bodyUsed !== true) streams.push(value);
    } else if (Array.isArray(value) || value.constructor === Object || !value.constructor) {
      for (const member of Array.isArray(value) ? value.slice(0, MOST_VALUES_SEARCHED) : Object.values(value)) {
        if (isObject(member) && values.length < MOST_VALUES_SEARCHED) values.push(member);
      }
    }
  }
  return streams;
}

/** An attempt that is still running may yet read the streams, so no other may begin. */
function withStreams(safety: Safety, send: () => unknown, streams: Fields[]): Transport {
  let isRunning = false;
  return {
    safety,
    isSpent: () => isRunning || streams.some(hasBeenRead),
    async send() {
      isRunning = true;
      try {
        return await send();
      } finally {
        isRunning = false;
      }
    },
  };
}

/** Gives a function like `fn`, each of whose calls is a transport for `run`. */
export function wrap(
  fn: (...args: unknown[]) => unknown,
  settings: Settings,
  run: (transport: Transport) => Promise<unknown>,
): (...args: unknown[]) => Promise<unknown> {
  check('the operation', fn, aFunction);
  if (`${(fn as Fields)[Symbol.toStringTag]}`.endsWith('GeneratorFunction'))
    fail('wrap cannot retry a generator, which does its work after it has returned: wrap the calls inside it');
  const safety = safetyOf(settings);

  function wrapped(this: unknown, ...args: unknown[]): Promise<unknown> {
    const streams = streamsAmong(args);
    const send = (): unknown => fn.apply(this, args);
    return run(streams.length ? withStreams(safety, send, streams) : { safety, send });
  }
  return Object.defineProperties(wrapped, { name: { value: fn.name }, length: { value: fn.length } });
}
