/** The version of the evidence's format. It names the field that holds it, so that releases never misread each other. */
export const FLEET_VERSION = 2;

/** Each table of members holds this many, and counts any further ones together under `CROWD`. */
export const MOST_MEMBERS = 16;
export const CROWD = '*';
/** Stands for a failure, such as a refused connection, that is no one route's. */
export const EVERY_ROUTE = '*';

/** One member's first attempts that have failed since anyone's last success. */
export interface Run {
  readonly failures: number;
  readonly firstAt: number;
  readonly lastAt: number;
  /** Hashes of the first few routes that failed. */
  readonly routes: Readonly<Record<string, true>>;
}

/** What the members have seen. It holds no member's options or conclusions, and its times are Redis's own. */
export interface Evidence {
  /** When it was read. */
  readonly at: number;
  /** First attempts that have succeeded, in about the last five seconds. */
  readonly successes: number;
  /** Each member's retries that have failed or are under way, in about the last five seconds. */
  readonly retries: Readonly<Record<string, number>>;
  readonly runs: Readonly<Record<string, Run>>;
  readonly succeededAt: number;
  readonly resetAt: number;
}

/** What a member has seen since it last told Redis. */
export interface Batch {
  /** First attempts that succeeded. */
  successes: number;
  /** Retries taken, less those that succeeded or were never sent. */
  retries: number;
  hadSuccess: boolean;
  /** First attempts that have failed since the batch's last success, and the hashes of their first few routes. */
  failures: number;
  routes: string[];
}

export const emptyBatch = (): Batch => ({ successes: 0, retries: 0, hadSuccess: false, failures: 0, routes: [] });

export const hasNews = ({ hadSuccess, retries, failures }: Batch): boolean => hadSuccess || !!retries || !!failures;
