export interface Watcher {
  onAbort(signal: AbortSignal): void;
}

const watchersOf = new WeakMap<AbortSignal, Set<Watcher>>();

/** One listener serves every call on a signal. One each would set off Node's leak warning, and be slow to remove. */
function notify(this: AbortSignal): void {
  for (const watcher of watchersOf.get(this) as Set<Watcher>) watcher.onAbort(this);
}

export function watch(signal: AbortSignal, watcher: Watcher): void {
  if (signal.aborted) watcher.onAbort(signal);
  const watchers = watchersOf.get(signal) ?? new Set();
  if (watchers.add(watcher).size > 1) return;
  watchersOf.set(signal, watchers);
  signal.addEventListener('abort', notify);
}

export function unwatch(signal: AbortSignal, watcher: Watcher): void {
  const watchers = watchersOf.get(signal) as Set<Watcher>;
  watchers.delete(watcher);
  // Node keeps a signal from `AbortSignal.any` alive for as long as it has a listener.
  if (!watchers.size) signal.removeEventListener('abort', notify);
}

/** React Native's signals have no `reason`. */
export const abortReason = ({
  reason = Object.assign(new Error('aborted'), { name: 'AbortError' }),
}: AbortSignal): unknown => reason;
