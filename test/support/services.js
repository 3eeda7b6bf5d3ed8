// Starts real servers on free loopback ports. Each gives `stop`, which ends only the process that it started.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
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
  'mariadb-server': locate('mariadbd', ['/usr/sbin']),
};
export const hasRedis = !!PROGRAMS['redis-server'];
export const hasPostgres = !!initdb;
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

export async function startPostgres({ fsync = false } = {}) {
  const port = await freePort();
  const dir = mkdtempSync(join(tmpdir(), 'postgres-'));
  // PostgreSQL refuses to run as root.
  const idOf = (flag) => Number(execFileSync('id', [flag, 'nobody']));
  const user = process.getuid?.() === 0 ? { uid: idOf('-u'), gid: idOf('-g') } : {};
  if (user.uid) chownSync(dir, user.uid, user.gid);
  const options = { ...user, cwd: dir };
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
