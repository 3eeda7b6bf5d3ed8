import type { Fields } from '../../../classify/verdict.js';

/** What `pg` and PGlite have in common. */
export interface Queryable {
  // biome-ignore lint/suspicious/noExplicitAny: rows are untyped in both drivers
  query(text: string, values?: any[]): Promise<{ rows: any[] }>;
}

/** A `pg.Pool`. The second signature of `connect` mirrors pg's, so that its client type is inferred. */
export interface Pool<Client> extends Queryable {
  readonly totalCount: number;
  connect(): Promise<Client>;
  connect(callback: never): void;
}

/** A PGlite database. */
export interface Embedded<Tx> extends Queryable {
  transaction(work: (tx: Tx) => Promise<never>): Promise<unknown>;
}

/** The store's statements select only text, so that a driver's type parsers do not matter. */
export type Row = Record<string, string | null>;

/** Runs one of the store's own statements. */
export type Query = (text: string, values?: unknown[]) => Promise<Row[]>;

/** The code of an error that PostgreSQL itself sent, or '' for any other. */
export const sqlStateOf = (error: unknown): string =>
  (error as Fields | undefined)?.severity ? `${(error as Fields).code}` : '';

/** Whether PostgreSQL refused a statement because of a concurrent transaction. */
export const isConflict = (error: unknown): boolean => ['40001', '40P01', '55P03'].includes(sqlStateOf(error));

/** How the SQLSTATEs begin that tell of the server or the connection, and not of the statement. */
const OUTAGES = [
  '08', // connection_exception
  '25P03', // idle_in_transaction_session_timeout
  '25P04', // transaction_timeout
  '40003', // statement_completion_unknown
  '53', // insufficient_resources
  '57', // operator_intervention
  '58', // system_error
  'XX', // internal_error
];

export function isOutage(error: unknown): boolean {
  const state = sqlStateOf(error);
  return !state || OUTAGES.some((start) => state.startsWith(start));
}
