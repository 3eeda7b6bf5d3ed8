import { aFunction, check, withOptions } from '../control/check.js';
import { runCall } from './loop.js';
import { OperationTransport } from './operation.js';
import { CALL_RULES, DEFAULTS, type Operation, type RetryOptions } from './options.js';

/**
 * Calls `operation` until it succeeds or may not be tried again. It keeps no state between calls.
 * Wrapping a function declares it safe to repeat; pass `idempotent: false` if it is not.
 */
export function retry<T>(operation: Operation<T>, options?: RetryOptions<NoInfer<T>>): Promise<T> {
  check('the operation', operation, aFunction);
  const settings = withOptions(DEFAULTS, options, CALL_RULES);
  return runCall(settings, new OperationTransport(operation, settings)) as Promise<T>;
}
