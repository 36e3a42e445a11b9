import { execFile, execFileSync, spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import os from 'node:os';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import pg from 'pg';

const debian = '/usr/lib/postgresql';
const versions = fs.existsSync(debian) ? fs.readdirSync(debian).sort((a, b) => b - a) : [];
const searched = [
  ...(process.env.PATH ?? '').split(path.delimiter),
  ...versions.map((version) => path.join(debian, version, 'bin')),
  '/usr/sbin',
];
const find = (program) => searched.map((dir) => path.join(dir, program)).find((file) => fs.existsSync(file));

export function skips(program) {
  if (find(program) || process.env.ROOTSWAP_NO_SKIP === '1') return false;
  console.warn(`Skipping the tests that need ${program}, which is not installed.`);
  return true;
}

/** For `describe.skipIf`. Never true under ROOTSWAP_NO_SKIP=1, where starting the server fails instead. */
export const skipPostgres = skips('initdb');
export const skipPooler = () => skipPostgres || skips('pgbouncer');

/**
 * Starts a PostgreSQL of its own on a free loopback port. Its data lasts through `stop`, `kill` and `start`,
 * until `close`.
 *
 * @example
 * const postgres = await startPostgres();
 * const store = await postgres.createDatabase(); // a URL
 * await postgres.kill();
 * await postgres.start();
 * await postgres.close();
 */
export async function startPostgres({ fsync = false } = {}) {
  const home = makeHome('initdb');
  const data = path.join(home.dir, 'data');
  const password = `secret-${randomBytes(8).toString('hex')}`;
  const port = await freePort();
  const urlOf = (database) => `postgres://rootswap:${password}@127.0.0.1:${port}/${database}`;
  const url = urlOf('postgres');
  const login = ['-U', 'rootswap', '-A', 'scram-sha-256', '--pwfile', home.write('password', password)];
  await promisify(execFile)(home.program, ['-D', data, '-N', '-E', 'UTF8', '--no-locale', ...login], home.as);

  const settings = {
    port,
    listen_addresses: '127.0.0.1',
    unix_socket_directories: '',
    shared_buffers: '32MB',
    fsync,
  };
  const args = [
    '-D',
    data,
    ...Object.entries(settings).flatMap(([name, value]) => ['-c', `${name}=${value}`]),
  ];
  const program = path.join(path.dirname(fs.realpathSync(home.program)), 'postgres');
  let server;
  let databases = 0;
  const postgres = {
    url,
    port,
    password,
    query: (sql, params) => queryAt(url, sql, params),
    async createDatabase() {
      const name = `test_${++databases}`;
      await postgres.query(`create database ${name}`);
      return urlOf(name);
    },
    async start() {
      server ??= await serve(program, args, home, url);
    },
    /** A clean shutdown. */
    async stop(signal = 'SIGINT') {
      await server?.end(signal);
      server = undefined;
    },
    /** A crash: every server process exits at once, and the next start recovers from the WAL. */
    kill: () => postgres.stop('SIGQUIT'),
    async restart() {
      await postgres.stop();
      await postgres.start();
    },
    async close() {
      await postgres.kill();
      home.remove();
    },
  };
  await postgres.start().catch((error) => (home.remove(), Promise.reject(error)));
  return postgres;
}

/** Starts pgbouncer in transaction mode before `postgres`, wiping each server session after each transaction. */
export async function startPooler(postgres) {
  const home = makeHome('pgbouncer');
  const port = await freePort();
  const config = `[databases]
* = host=127.0.0.1 port=${postgres.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = ${home.write('users', `"rootswap" "${postgres.password}"\n`)}
pool_mode = transaction
default_pool_size = 4
server_round_robin = 1
server_reset_query_always = 1
`;
  const url = postgres.url.replace(`:${postgres.port}/`, `:${port}/`);
  const server = await serve(home.program, [home.write('pgbouncer.ini', config)], home, url);
  return { url, close: () => server.end('SIGKILL').then(home.remove) };
}

/** The rows of one statement, on a connection of its own. */
export async function queryAt(url, sql, params) {
  const client = new pg.Client({ connectionString: url, connectionTimeoutMillis: 10_000 }).on(
    'error',
    () => {},
  );
  try {
    await client.connect();
    return (await client.query(sql, params)).rows;
  } finally {
    await client.end();
  }
}

/** A directory for a server, and the user to run it as: neither server runs as root. */
function makeHome(name) {
  const program = find(name);
  if (!program) throw new Error(`These tests need ${name}. On Debian: apt-get install postgresql pgbouncer`);
  const dir = fs.mkdtempSync(path.join(os.tmpdir(), 'rootswap-pg-'));
  const id = (flag) => Number(execFileSync('id', [flag, 'nobody']));
  const user = process.getuid?.() === 0 ? { uid: id('-u'), gid: id('-g') } : undefined;
  if (user) fs.chownSync(dir, user.uid, user.gid);
  return {
    program,
    dir,
    as: { ...user, cwd: dir },
    write: (file, text) => (
      fs.writeFileSync(path.join(dir, file), text, { mode: 0o644 }),
      path.join(dir, file)
    ),
    remove: () => fs.rmSync(dir, { recursive: true, force: true, maxRetries: 5 }),
  };
}

async function serve(program, args, home, url) {
  const child = spawn(program, args, { ...home.as, stdio: ['ignore', 'ignore', 'pipe'] });
  let log = '';
  child.stderr.on('data', (text) => (log = (log + text).slice(-4000)));
  const abandon = () => child.kill('SIGQUIT');
  process.once('exit', abandon);
  const exited = once(child, 'exit').then(() => void process.off('exit', abandon));
  const end = (signal) => (child.kill(signal), exited);
  for (const deadline = Date.now() + 60_000; ; await sleep(25)) {
    if (await queryAt(url, 'select 1').catch(() => false)) return { end };
    if (child.exitCode !== null || Date.now() > deadline) {
      await end('SIGQUIT');
      throw new Error(`${program} did not start:\n${log}`);
    }
  }
}

export async function freePort() {
  const server = net.createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}
