import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import net from 'node:net';
import { processEngine } from 'rootswap/process';
import { expect, onTestFinished } from 'vitest';
import { systemTable } from '../../../src/os/process-table.js';
import { build } from '../../../src/index.js';
import { fleet } from '../../engines/fleet.js';
import { folder } from '../../support/folder.js';

/** The `output` option, with all that was written in `text`. */
export function collected() {
  const stream = { write: (chunk) => (output.text += chunk) };
  const output = { text: '', stdout: stream, stderr: stream };
  return output;
}

export async function freePort() {
  const server = net.createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

export const isAlive = async (pid) => (await systemTable()).some((entry) => entry.pid === pid && !entry.dead);
export const eventually = (look) => expect.poll(look, { timeout: 20_000, interval: 20 });
export const bundleOf = (code) => build(folder({ 'app.js': code }), { app: 'app.js' });

/** An app that answers with `version`. `/slow` waits for the file RELEASE. `more` runs once it is set up. */
export const server = (version, more = '') => `
  const fs = require('node:fs');
  const server = require('node:http').createServer((request, response) => {
    const answer = () => response.end(${JSON.stringify(version)});
    if (request.url === '/pid') response.end(String(process.pid));
    else if (request.url === '/crash') throw new Error('out of luck');
    else if (request.url === '/error') response.writeHead(500).end();
    else if (request.url !== '/slow') answer();
    else {
      const timer = setInterval(() => fs.existsSync(process.env.RELEASE) && (clearInterval(timer), answer()), 10);
    }
  });
  server.listen(process.env.SOCKET);
  ${more}`;

export function getFrom(socketPath, path = '/', agent = false) {
  return new Promise((resolve, reject) => {
    http
      .get({ socketPath, path, agent }, (response) =>
        resolve(response.toArray().then((parts) => parts.join(''))),
      )
      .on('error', reject);
  });
}

/** A process engine under a real orchestrator. */
export async function target(options = {}, files = {}) {
  const scratch = folder();
  const env = { SOCKET: `${scratch}/a.sock`, OTHER: `${scratch}/b.sock`, RELEASE: `${scratch}/release` };
  const output = collected();
  const engine = processEngine({ base: folder(files), env, output, ...options });
  const { registry, join } = await fleet();
  const agent = await join('one', engine);
  const keptAlive = new http.Agent({ keepAlive: true, maxSockets: 1 });
  onTestFinished(() => keptAlive.destroy());
  return {
    ...{ engine, registry, agent, output, env, keptAlive },
    push: async (code, pushOptions) => registry.push(await bundleOf(code), pushOptions),
    get: (path, through) => getFrom(env.SOCKET, path, through),
    release: () => fs.writeFileSync(env.RELEASE, ''),
    status: async () => (await registry.status()).targets[0],
  };
}
