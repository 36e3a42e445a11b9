import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { systemTable } from '../../src/os/process-table.js';
import { folder, writeFiles } from '../support/folder.js';
import { cli, finish, launch, project } from '../support/launch.js';

export const alive = async (pid) => (await systemTable()).some((entry) => entry.pid === pid && !entry.dead);

export async function freePort() {
  const server = net.createServer();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

/** A server that answers `version`, and says when it gets a SIGTERM. */
export const server = (version) => ({
  'bin/www': `const server = require('node:http').createServer((request, response) => {
      if (request.url === '/slow') console.log('slow request');
      const answer = request.url === '/about' ? JSON.stringify({ pid: process.pid, args: process.argv.slice(2) }) : '${version}';
      setTimeout(() => response.end(answer), request.url === '/slow' ? 300 : 0);
    });
    server.listen(process.env.PORT, '127.0.0.1', () => console.log('${version} listens'));
    process.on('SIGTERM', () => server.close(() => console.log('${version} shut down')));`,
});

/** An app's folder with this project's packages, and a port for it. */
export async function appProject(files) {
  const cwd = folder({ 'package.json': '{}', ...files });
  fs.symlinkSync(path.join(project, 'node_modules'), path.join(cwd, 'node_modules'));
  const PORT = await freePort();
  const url = `http://127.0.0.1:${PORT}`;
  const get = async (route = '/') => (await fetch(url + route)).text();
  const start = (args, env) => {
    const run = launch([cli, ...args], { cwd, env: { PORT, ...env } });
    const stop = () => (run.child.kill('SIGTERM'), run.exited);
    // A clean stop also removes the generations' directories.
    onTestFinished(stop);
    return { ...run, stop };
  };
  return {
    ...{ cwd, url, get, start },
    save: (changed) => writeFiles(cwd, changed),
    rootswap: (args, env) => finish([cli, ...args], { cwd, env: { PORT, ...env } }),
    answers: (text) => expect.poll(get).toBe(text),
  };
}
