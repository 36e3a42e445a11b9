import { fork } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { releaseDir, setup as buildRelease } from '../test/compat/release.js';

/** Inside bench/, so that the peers' packages resolve from it, and on a real disk, so that a sync costs. */
const work = path.join(import.meta.dirname, '.work');
const running = new Set();
process.on('exit', () => running.forEach((child) => child.kill()));
process.on('SIGINT', () => process.exit(130));

export const now = () => Number(process.hrtime.bigint()) / 1e6;
export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

export function scratch() {
  fs.mkdirSync(work, { recursive: true });
  return fs.mkdtempSync(path.join(work, 'run-'));
}
export const clearScratch = () => fs.rmSync(work, { recursive: true, force: true });

const projectDir = path.join(import.meta.dirname, '..');

/** The folders of the last release, built if need be, and of this checkout. */
export function versions() {
  if (!process.env.BENCH_RELEASE) buildRelease();
  return { release: process.env.BENCH_RELEASE ?? releaseDir, current: projectDir };
}

/** For a child: imports a file of the version in the folder `root`. */
export const product = (file, root = projectDir) => import(pathToFileURL(path.join(root, 'dist/src', file)));

export async function freePort() {
  const server = net.createServer();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

/** Ends the process with the benchmark at the latest, and gives a function that ends it sooner. */
export function own(child) {
  running.add(child);
  const exited = once(child, 'exit').then(() => running.delete(child));
  return () => (child.kill(), exited);
}

/** Starts a script of children/. `ask(name, given)` calls one of the functions that it passed to `answer`. */
export async function start(script, options, { execPath, execArgv = [] } = {}) {
  const profile = process.env.BENCH_PROFILE
    ? ['--cpu-prof', `--cpu-prof-dir=${process.env.BENCH_PROFILE}`]
    : [];
  const child = fork(new URL(`children/${script}.js`, import.meta.url), [JSON.stringify(options ?? {})], {
    execPath,
    execArgv: ['--expose-gc', ...profile, ...execArgv],
  });
  const stop = own(child);
  const died = once(child, 'exit').then(([code]) =>
    Promise.reject(new Error(`${script} ended with ${code}`)),
  );
  died.catch(() => {});
  const heard = async () => (await Promise.race([once(child, 'message'), died]))[0].value;
  return { stop, ask: (name, given) => (child.send({ name, given }), heard()), hello: await heard() };
}

/** For a child: says that it is up, and answers from then on. */
export function answer(hello, functions = {}) {
  const memory = async () => {
    for (let round = 0; round < 3; round++)
      await (globalThis.gc(), new Promise((done) => setTimeout(done, 20)));
    const { heapUsed, rss } = process.memoryUsage();
    return { heap: heapUsed / 2 ** 20, rss: rss / 2 ** 20 };
  };
  const cpuMs = () => (process.cpuUsage().user + process.cpuUsage().system) / 1000;
  const all = { memory, cpuMs, ...functions };
  process.on('message', async ({ name, given }) => process.send({ value: await all[name](given) }));
  for (const event of ['disconnect', 'SIGTERM']) process.on(event, () => process.exit());
  process.send({ value: hello });
}

export const given = () => JSON.parse(process.argv[2]);
