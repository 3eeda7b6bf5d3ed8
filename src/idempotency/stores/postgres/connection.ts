import { ignore } from '../../../control/observe.js';
import { backgroundClock } from '../../../control/system.js';
import { isOutage, type Query, type Row, sqlStateOf } from './drivers.js';

/** The parts of a pg client that the store uses. */
export interface PgClient {
  readonly processID?: number;
  query(config: object): Promise<PgResult | PgResult[]>;
  on(event: 'error', listener: () => void): unknown;
  off(event: 'error', listener: () => void): unknown;
  release(destroy?: boolean): void;
}

interface PgResult {
  readonly command: string;
  readonly rows: Row[];
}

const AS_TEXT = { getTypeParser: () => String };

/** invalid_sql_statement_name */
const NOT_PREPARED = '26000';

/** Whether each client keeps the statements that it has prepared. */
const keepsStatements = new WeakMap<PgClient, boolean>();

/** A client that has been checked out. One that does not answer in time is destroyed, which frees its place in the pool. */
export class Connection {
  readonly client: PgClient;
  /** Statements that have not been answered. */
  pending = 0;
  /** Begins a transaction again, so that its first statement can be resent. It lapses once that has been sent. */
  beforeResend: (() => Promise<unknown>) | undefined;
  readonly #timeoutMs: number;
  readonly #statementNames: ReadonlyMap<string, string>;
  #isReleased = false;

  constructor(client: PgClient, timeoutMs: number, statementNames: ReadonlyMap<string, string>) {
    this.#statementNames = statementNames;
    this.client = client;
    this.#timeoutMs = timeoutMs;
    // pg crashes the process if a client that is checked out loses its connection with nobody listening.
    client.on('error', ignore);
  }

  readonly query: Query = async (text, values) => {
    const { beforeResend } = this;
    const name = this.#statementNames.get(text);
    this.beforeResend = undefined;
    const isPrepared = name && (keepsStatements.get(this.client) ?? (await this.#isDirect()));
    try {
      return (await this.send(text, values, isPrepared ? name : undefined)).rows;
    } catch (error) {
      // The application has run DISCARD ALL on this client.
      if (sqlStateOf(error) !== NOT_PREPARED) throw error;
      keepsStatements.set(this.client, false);
      await beforeResend?.();
      return (await this.send(text, values)).rows;
    }
  };

  /** A pooler such as PgBouncer moves a client between server processes, and so gives it a process id of its own. */
  async #isDirect(): Promise<boolean> {
    const { rows } = await this.send('SELECT pg_backend_pid()::text AS pid');
    const isDirect = rows[0]?.pid === `${this.client.processID}`;
    keepsStatements.set(this.client, isDirect);
    return isDirect;
  }

  /** Gives the result of the last statement in `text`. */
  async send(text: string, values?: unknown[], name?: string): Promise<PgResult> {
    const cancelTimer = backgroundClock.setTimer(() => this.destroy(), this.#timeoutMs);
    this.pending++;
    try {
      const result = await this.client.query({ text, values, name, types: AS_TEXT });
      return Array.isArray(result) ? (result.at(-1) as PgResult) : result;
    } catch (error) {
      if (isOutage(error)) this.destroy();
      throw error;
    } finally {
      this.pending--;
      cancelTimer();
    }
  }

  /** Also rejects the client's unanswered queries. */
  destroy(): void {
    if (!this.#isReleased) this.client.release(true);
    this.#isReleased = true;
  }

  release(): void {
    if (this.#isReleased) return;
    this.#isReleased = true;
    this.client.release();
    this.client.off('error', ignore);
  }
}
