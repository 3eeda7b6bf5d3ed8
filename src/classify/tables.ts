import type { Table } from './verdict.js';

/** Node's and undici's codes, read as "code syscall". Only a failure to connect proves that nothing was sent. */
export const NETWORK: Table = [
  /^ERR_INVALID_(URL|ARG)|CERT[_ ]|UNABLE_TO_VERIFY|^UND_ERR_(INVALID_ARG|ABORTED|CLOSED|DESTROYED|NOT_SUPPORTED|HEADERS_OVERFLOW|REQ_CONTENT)/,
  /^E(CONNRESET|PIPE|CONNABORTED|(TIMEDOUT|\w+UNREACH|ADDRNOTAVAIL)(?! connect))|^UND_ERR_(SOCKET|HEADERS|BODY|RES_CONTENT)/,
  /^E(CONNREFUSED|AI_AGAIN|NOTFOUND|TIMEDOUT|\w+UNREACH|ADDRNOTAVAIL)|^UND_ERR_CONNECT/,
];

/** PostgreSQL's SQLSTATEs, then MySQL's error numbers, then Prisma's codes. */
export const DATABASES: Table = [
  /^(08P01|57P04|57014|(2[238]|42)...|1045|106[24]|P100[03]|P1010|P2002|P2025)$/,
  /^(40003|0800[0367]|57P0[12]|2006|2013|1053|PROTOCOL_CONNECTION_LOST|P1008|P1017)$/,
  /^(40001|40P01|53300|57P03|0800[14]|55P03|1213|120[35]|1040|200[23]|P100[12]|P2024|P203[47])$/,
];

/**
 * Failures without a code, read as "message labels": Redis's replies, MongoDB's labels, lost connections, HTTP/2 and Deno.
 * An unknown commit result allows repeating only the commit, and we can only repeat the whole function.
 */
export const MESSAGES: Table = [
  /^(WRONGTYPE|NOAUTH|NOPERM|BUSYKEY|BUSYGROUP) |UnknownTransactionCommitResult|invalid peer certificate/,
  /^(Connection (is closed|terminated)|Command timed out|Socket closed)|\(SendRequest|error reading a body/,
  /^(LOADING|READONLY|CLUSTERDOWN|TRYAGAIN|MASTERDOWN|BUSY) |NoWritesPerformed|TransientTransactionError|REFUSED_STREAM|\(Connect\)/,
];

/**
 * What counts only when neither the error nor its cause says anything more exact, read as "name message labels":
 * programming errors, timeouts, and the little that fetch's own `TypeError` says of a network failure.
 */
export const LAST_RESORT: Table = [
  /^(Type|Range|Reference|Syntax|URI|Assertion)Error (?!fetch failed|terminated|Failed to fetch|Load failed|Network)/,
  /^(Type|\w*Timeout)Error|Network( connection lost| Error)|RetryableWriteError/,
];
