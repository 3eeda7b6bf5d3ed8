export const ignore = (): void => {};

/** Calls an observer so that what it throws becomes a rejection, which the caller can report or ignore. */
export const observe = async <T>(observer: (info: T) => unknown, info: T): Promise<unknown> => observer(info);

/** Whoever hears a policy's events. */
export interface Listener<Event> {
  readonly name?: string;
  readonly onEvent?: (event: Event & { policy: string | undefined }) => unknown;
}

type WithoutPolicy<Event> = Event extends unknown ? Omit<Event, 'policy'> : never;

/** Tells the listener, without waiting for it. On the success path, test `onEvent` first, so that no event is built. */
export function emit<Event>(
  { name, onEvent }: { readonly name?: string; readonly onEvent?: (event: Event) => unknown },
  detail: NoInfer<WithoutPolicy<Event>>,
): void {
  if (onEvent) observe(onEvent, { policy: name, ...detail } as Event).catch(ignore);
}
