/** What a request's method promises. */
export interface MethodTraits {
  /** It has no body, and is copied if it hangs. */
  readonly isRead: boolean;
  readonly isWrite: boolean;
  readonly isIdempotent: boolean;
}

const READ: MethodTraits = { isRead: true, isWrite: false, isIdempotent: true };
const SAFE: MethodTraits = { isRead: false, isWrite: false, isIdempotent: true };
const IDEMPOTENT_WRITE: MethodTraits = { isRead: false, isWrite: true, isIdempotent: true };
const WRITE: MethodTraits = { isRead: false, isWrite: true, isIdempotent: false };

const METHODS: Record<string, MethodTraits | undefined> = {
  GET: READ,
  HEAD: READ,
  OPTIONS: SAFE,
  QUERY: SAFE,
  PUT: IDEMPOTENT_WRITE,
  DELETE: IDEMPOTENT_WRITE,
  TRACE: IDEMPOTENT_WRITE,
  POST: WRITE,
};

/** Takes a method in any letter case. One that is not known is taken for a write. */
export const traitsOf = (method: string): MethodTraits => METHODS[method] ?? METHODS[method.toUpperCase()] ?? WRITE;
