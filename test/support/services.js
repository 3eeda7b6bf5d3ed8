// Starts real servers on free loopback ports. Each gives `stop`, which ends only the process that it started.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';

const DEBIAN_POSTGRES = '/usr/lib/postgresql';

export function locate(program, extraFolders = []) {
  return [...extraFolders, ...process.env.PATH.split(delimiter)]
    .map((folder) => join(folder, program))
    .find(existsSync);
}

const postgresFolders = existsSync(DEBIAN_POSTGRES)
  ? readdirSync(DEBIAN_POSTGRES).map((version) => join(DEBIAN_POSTGRES, version, 'bin'))
  : [];
const initdb = locate('initdb', postgresFolders);

/** The programs that some tests need, with their paths if they are installed. */
export const PROGRAMS = {
  'redis-server': locate('redis-server'),
  postgresql: initdb,
  pgbouncer: locate('pgbouncer', ['/usr/sbin']),
  'mariadb-server': locate('mariadbd', ['/usr/sbin']),
};
export const hasRedis = !!PROGRAMS['redis-server'];
export const hasPostgres = !!initdb;
export const hasPgBouncer = !!PROGRAMS.pgbouncer;
export const hasMariaDb = !!PROGRAMS['mariadb-server'];

export async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await new Promise((resolve) => server.close(resolve));
  return port;
}

/** Starts a program, and waits until it prints `ready`. Gives the match and `stop`. */
export function startProcess(program, args, ready, options) {
  const child = spawn(program, args, { stdio: ['pipe', 'pipe', 'pipe'], ...options });
  const exited = once(child, 'exit');
  const stop = (signal = 'SIGKILL') => {
    child.kill(signal);
    return exited;
  };
  return new Promise((resolve, reject) => {
    let output = '';
    for (const stream of [child.stdout, child.stderr]) {
      stream.on('data', (text) => {
        output = (output + text).slice(-100_000);
        const match = ready.exec(output);
        if (match) resolve({ match, stop, child, output: () => output });
      });
    }
    exited.then(() => reject(new Error(`${program} ended: ${output}`)), reject);
  });
}

export async function startRedis({ port, flags = [] } = {}) {
  const own = port ?? (await freePort());
  const dir = mkdtempSync(join(tmpdir(), 'redis-'));
  const args = ['--port', own, '--bind', '127.0.0.1', '--save', '', '--appendonly', 'yes', '--dir', dir, ...flags];
  const { stop, child } = await startProcess(PROGRAMS['redis-server'], args, /Ready to accept/);
  return {
    port: own,
    url: `redis://127.0.0.1:${own}`,
    child,
    stop() {
      const stopped = stop();
      rmSync(dir, { recursive: true, force: true });
      return stopped;
    },
  };
}

/** One Sentinel, which knows the Redis at `masterPort` as `main`. */
export async function startSentinel(masterPort) {
  const port = await freePort();
  const dir = mkdtempSync(join(tmpdir(), 'sentinel-'));
  const file = join(dir, 'sentinel.conf');
  writeFileSync(file, `port ${port}\nbind 127.0.0.1\ndir ${dir}\nsentinel monitor main 127.0.0.1 ${masterPort} 1\n`);
  const { stop } = await startProcess(PROGRAMS['redis-server'], [file, '--sentinel'], /\+monitor/);
  return {
    port,
    url: `redis://127.0.0.1:${port}`,
    stop: () => stop().then(() => rmSync(dir, { recursive: true, force: true })),
  };
}

/** The options with which to spawn a program that refuses to run as root, in a new folder of its own. */
function unprivileged(folderPrefix) {
  const cwd = mkdtempSync(join(tmpdir(), folderPrefix));
  if (process.getuid?.() !== 0) return { cwd };
  const [uid, gid] = ['-u', '-g'].map((flag) => Number(execFileSync('id', [flag, 'nobody'])));
  chownSync(cwd, uid, gid);
  return { cwd, uid, gid };
}

export async function startPostgres({ fsync = false } = {}) {
  const port = await freePort();
  const options = unprivileged('postgres-');
  const dir = options.cwd;
  execFileSync(initdb, ['-D', dir, '-U', 'test', '-A', 'trust', '-E', 'UTF8', '--no-sync'], options);
  const args = ['-D', dir, '-p', port, '-h', '127.0.0.1', '-k', '', ...(fsync ? [] : ['-F'])];
  const start = () => startProcess(join(initdb, '../postgres'), args, /ready to accept/, options);
  let server = await start();
  return {
    port,
    url: `postgres://test@127.0.0.1:${port}/postgres`,
    async restart() {
      await server.stop('SIGINT');
      server = await start();
    },
    stop: () => server.stop('SIGQUIT').then(() => rmSync(dir, { recursive: true, force: true })),
  };
}

/** PgBouncer in transaction mode, with three connections to the PostgreSQL at `postgresPort`. */
export async function startPgBouncer(postgresPort) {
  const port = await freePort();
  const options = unprivileged('pgbouncer-');
  const settings = [
    '[databases]',
    `postgres = host=127.0.0.1 port=${postgresPort} user=test`,
    '[pgbouncer]',
    'listen_addr = 127.0.0.1',
    `listen_port = ${port}`,
    'unix_socket_dir =',
    'auth_type = any',
    'pool_mode = transaction',
    'default_pool_size = 3',
    'server_round_robin = 1',
  ];
  writeFileSync(join(options.cwd, 'pgbouncer.ini'), settings.join('\n'), { mode: 0o644 });
  const { stop } = await startProcess(PROGRAMS.pgbouncer, ['pgbouncer.ini'], /process up/, options);
  return {
    url: `postgres://test@127.0.0.1:${port}/postgres`,
    stop: () => stop().then(() => rmSync(options.cwd, { recursive: true, force: true })),
  };
}

export async function startMariaDb() {
  const port = await freePort();
  const dir = mkdtempSync(join(tmpdir(), 'mariadb-'));
  const common = ['--no-defaults', `--datadir=${dir}`, ...(process.getuid?.() === 0 ? ['--user=root'] : [])];
  execFileSync('mariadb-install-db', [...common, '--auth-root-authentication-method=normal'], { stdio: 'pipe' });
  const args = [...common, `--port=${port}`, '--bind-address=127.0.0.1', `--socket=${dir}/socket`];
  const { stop } = await startProcess(PROGRAMS['mariadb-server'], args, /ready for connections/);
  return {
    url: `mysql://root@127.0.0.1:${port}/test`,
    stop: () => stop().then(() => rmSync(dir, { recursive: true, force: true })),
  };
}
