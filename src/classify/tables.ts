import type { Table } from './verdict.js';

/** Node's and undici's codes, read as "code syscall". Only a failure to connect proves that nothing was sent. */
export const NETWORK: Table = [
  /^E(CONNRESET|PIPE|CONNABORTED|(TIMEDOUT|\w+UNREACH|ADDRNOTAVAIL)(?! connect))|^UND_ERR_(SOCKET|INFO|\w+[SY]_TIMEOUT|RES_C)/,
  /^E(CONNREFUSED|AI_AGAIN|NOTFOUND|TIMEDOUT|\w+UNREACH|ADDRNOTAVAIL)|^UND_ERR_CONNECT/,
  /^ERR_INVALID_(URL|ARG)|CERT[_ ]|UNABLE_TO_VERIFY|^UND_ERR_/,
];

/** PostgreSQL's SQLSTATEs, then MySQL's error numbers, then Prisma's codes. */
export const DATABASES: Table = [
  /^(40003|0800[0367]|57P0[12]|2006|2013|1053|1927|.*CONNECTION_LOST|P1008|P1017)$/,
  /^(40001|40P01|53300|57P03|0800[14]|55P03|1213|120[35]|1040|200[23]|P100[12]|P2024|P203[47])$/,
  /^(08P01|57P04|57014|P0001|(2[238]|42)...|1045|106[24]|P100[03]|P1010|P2002|P2025)$/,
];

/**
 * Failures without a code, read as "message labels": lost connections, Redis's replies, MongoDB's labels, HTTP/2 and Deno.
 * Deno resends a POST by itself, so its failure to connect may follow one that was served.
 * An unknown commit result allows repeating only the commit, and we can only repeat the whole function.
 */
export const MESSAGES: Table = [
  /onnection (is (in )?closed|terminated)|not queryable|Command timed out|Socket closed|is offline|max retries per|^(?!.*certificate).*client error \(|reading a body/,
  /^(LOADING|READONLY|CLUSTERDOWN|TRYAGAIN|MASTERDOWN|BUSY) |NoWritesPerformed|TransientTransactionError|REFUSED_STREAM/,
  /^(WRONGTYPE|NOAUTH|NOPERM|BUSYKEY|BUSYGROUP) |UnknownTransactionCommitResult|peer certificate/,
];

/**
 * What counts only when neither the error nor its cause says anything more exact, read as "name message labels":
 * timeouts, the little that fetch's own `TypeError` says of a network failure, and programming errors.
 */
export const LAST_RESORT: Table = [
  /^\w*Error (fetch failed|terminated|Failed to fetch|Load failed|Network)|^\w*TimeoutError|RetryableWrite/,
  undefined,
  /^(Type|Range|Reference|Syntax|URI|Assertion)Error/,
];
