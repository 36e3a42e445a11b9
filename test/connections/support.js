import { spawn } from 'node:child_process';
import { once } from 'node:events';
import http from 'node:http';
import net from 'node:net';
import path from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { linkSpawnOptions, Ports } from '../../dist/src/engines/process/ports.js';
import { folder } from '../support/folder.js';

/** Answers `<version> <bytes of the body>`. `/slow` waits for a line on standard input, and `/early` for nothing. */
export const handler = `
  const waiting = [];
  process.stdin.on('data', () => waiting.splice(0).forEach((answer) => answer())).unref();
  const handler = (request, response) => {
    let bytes = 0;
    const answer = () => response.end(process.env.VERSION + ' ' + bytes);
    response.setHeader('x-client', request.socket.remoteAddress + ':' + request.socket.remotePort);
    if (request.url === '/fail') response.statusCode = 500;
    if (request.url === '/early') return answer();
    if (request.url === '/large') return response.end(Buffer.alloc(32 << 20));
    request.on('data', (chunk) => (bytes += chunk.length));
    request.on('end', request.url.startsWith('/slow') ? () => waiting.push(answer) : answer);
  };
`;
export const plainApp = `${handler} require('http').createServer(handler).listen(0, '127.0.0.1');`;

/** The least that a supervisor does. Processes get the versions 1, 2, 3 and so on. */
export function supervisor(options) {
  const ports = new Ports(options);
  onTestFinished(() => ports.close());
  const dir = folder();
  let version = 0;

  function launch(source, env = {}) {
    const cwd = folder({ 'app.cjs': source });
    const link = linkSpawnOptions();
    const child = spawn(process.execPath, [...link.execArgv, 'app.cjs'], {
      cwd,
      stdio: ['pipe', 'pipe', 'pipe', ...link.stdio],
      env: {
        ...process.env,
        NODE_PATH: path.resolve('node_modules'),
        VERSION: ++version,
        DIR: dir,
        ...env,
        ...link.env,
      },
    });
    const app = { child, output: '', warnings: [], ready: false, exited: once(child, 'close') };
    for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (app.output += text));
    app.link = ports.attach(child, {
      warning: (text) => app.warnings.push(text),
      ready: () => (app.ready = true),
    });
    app.finishSlow = () => child.stdin.write('\n');
    app.labels = async () => (await app.link.report()).pins.map((pin) => pin.label);
    onTestFinished(() => (child.kill('SIGKILL'), app.exited));
    return app;
  }

  async function prepare(source, { servers = 1, env } = {}) {
    const app = launch(source, env);
    await expect.poll(() => app.link.addresses.length >= servers || app.output).toBe(true);
    app.port = app.link.addresses[0].port;
    return app;
  }

  async function serve(source, options) {
    const app = await prepare(source, options);
    await app.link.accept();
    return app;
  }

  async function swap(old, source, options) {
    const next = await serve(source, options);
    await old.link.release();
    return next;
  }

  return { dir, launch, prepare, serve, swap };
}

export async function retire(app) {
  await app.link.drained;
  app.child.kill('SIGTERM');
  return app.exited;
}

export function get(options, { client = http, body } = {}) {
  return new Promise((resolve, reject) => {
    const method = body ? 'POST' : 'GET';
    const request = client.request({ host: '127.0.0.1', agent: false, method, ...options }, (response) =>
      response.toArray().then((chunks) => resolve(chunks.join('')), reject),
    );
    request.on('error', reject).end(body);
  });
}

export const requestFor = (path) => `GET ${path} HTTP/1.1\r\nHost: app\r\n\r\n`;

/** A connection that sends exactly the bytes it is given. */
export async function connect(port) {
  const socket = net.connect(port, '127.0.0.1').setNoDelay();
  onTestFinished(() => socket.destroy());
  const client = { socket, text: '', closed: new Promise((resolve) => socket.on('close', resolve)) };
  socket.on('data', (text) => (client.text += text)).on('error', () => {});
  client.bodies = () => [...client.text.matchAll(/\r\n\r\n(\d+ \d+)/g)].map((match) => match[1]);
  client.expect = (...bodies) => expect.poll(client.bodies).toEqual(bodies);
  await once(socket, 'connect');
  return client;
}

export async function freePort() {
  const server = net.createServer().listen(0);
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}
