import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import net from 'node:net';
import { onTestFinished } from 'vitest';
import { workshop as anyWorkshop } from '../orders/support.js';
import { fleet as anyFleet, versioned } from '../support/fleet.js';
import { tap } from '../support/tap.js';
import { visit } from './browser.js';

/** No lease ends and no push times out while a test waits for a slow page. */
export const unhurried = {
  leaseMs: 600_000,
  waitTimeoutMs: 600_000,
  prepareTimeoutMs: 600_000,
  swapTimeoutMs: 600_000,
  decisionTimeoutMs: 600_000,
};

export const fleet = (options) => anyFleet({ ...unhurried, ...options });
export const workshop = () => anyWorkshop({ ...unhurried, heartbeatMs: 200 });

/** The targets `a` and `b` on generation 1, and a page that was opened after that. */
export async function watched() {
  const parts = await fleet({ heartbeatMs: 200 });
  const link = tap();
  const a = await parts.join('a');
  const b = await parts.join('b', { dial: link.dial });
  await parts.registry.push(await versioned(1));
  const tab = await visit(parts.orchestrator.inspectorUrl);
  await tab.text('Summary').toContain('Generation 1 runs on 2 targets');
  return { ...parts, ...tab, a, b, link };
}

export const choose = (page, text) =>
  page
    .getByLabel('Or open a recording')
    .setInputFiles({ name: 'a.json', mimeType: 'application/json', buffer: Buffer.from(text) });

/** Opens a recording from the sign-in screen. */
export async function openFile(text) {
  const { orchestrator } = await fleet();
  const tab = await visit(orchestrator.inspectorUrl.split('#')[0]);
  await choose(tab.page, text);
  return tab;
}

/** Signs in with a token, which outlasts a restart as a ticket does not. */
export async function signIn(url, token) {
  const tab = await visit(url);
  await tab.page.getByLabel('Token').fill(token);
  await tab.button('Sign in').click();
  return tab;
}

/** Follows a link within the page. */
export const follow = (page, hash) => page.evaluate((hash) => void (globalThis.location.hash = hash), hash);

/** Saves a recording, and gives its text. */
export async function saved({ page, button }) {
  const [download] = await Promise.all([page.waitForEvent('download'), button('Save recording').click()]);
  return fs.readFileSync(await download.path(), 'utf8');
}

/**
 * A reverse proxy that serves `proxy.upstream`, a loopback address, under /deploy. Like nginx it strips the prefix,
 * rewrites Host, and answers 502 when the upstream is away. While `deaf`, its sockets lose what the upstream sends,
 * and while `mute`, what the client sends.
 */
export async function reverseProxy() {
  const sockets = new Set();
  const forward = ({ url, headers }) => {
    const { host, port } = new URL(proxy.upstream);
    return { port: Number(port), path: url.slice('/deploy'.length) || '/', headers: { ...headers, host } };
  };
  const server = http.createServer((request, response) => {
    if (!request.url.startsWith('/deploy')) return response.writeHead(404).end();
    if (proxy.down) return response.writeHead(502).end();
    http
      .get({ host: '127.0.0.1', agent: false, ...forward(request) }, (answer) =>
        answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
      )
      .on('error', () => response.destroy());
  });
  server.on('upgrade', (request, client) => {
    const refuse = () => client.end('HTTP/1.1 502 Bad Gateway\r\n\r\n');
    client.on('error', () => {});
    if (proxy.down) return refuse();
    const { port, path, headers } = forward(request);
    const upstream = net.connect(port, '127.0.0.1').on('error', refuse);
    const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`);
    upstream.write(`GET ${path} HTTP/1.1\r\n${lines.join('')}\r\n`);
    upstream.on('data', (data) => proxy.deaf || client.write(data)).on('close', () => client.end());
    sockets.add(client.on('close', () => (sockets.delete(client), upstream.destroy())));
    client.on('data', (data) => proxy.mute || upstream.write(data)).on('end', () => client.destroy());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const address = `127.0.0.1:${server.address().port}/deploy`;
  const proxy = {
    upstream: undefined,
    publicUrl: `ws://${address}`,
    page: `http://${address}/`,
    deaf: false,
    mute: false,
    down: false,
    /** Ends every WebSocket, and takes no more until `down` is cleared. */
    cut() {
      Object.assign(proxy, { down: true, deaf: false, mute: false });
      for (const socket of sockets) socket.destroy();
    },
  };
  onTestFinished(() => (proxy.cut(), server.close().closeAllConnections()));
  return proxy;
}

/** A fleet that `proxy` leads to from now on. The page keeps its address, and no port has to be free again. */
export async function fleetBehind(proxy, options) {
  const parts = await fleet({ heartbeatMs: 200, publicUrl: proxy.publicUrl, ...options });
  Object.assign(proxy, { upstream: parts.url, down: false });
  return parts;
}

/** The target `a` after `pushes` pushes, and an operator's page that reaches the orchestrator through a proxy. */
export async function proxied(pushes) {
  const proxy = await reverseProxy();
  const parts = await fleetBehind(proxy);
  const a = await parts.join('a');
  for (let version = 1; version <= pushes; version++) await parts.registry.push(await versioned(version));
  const tab = await signIn(proxy.page, await parts.orchestrator.createToken({ role: 'operator' }));
  await tab.text('Summary').toContain(`Generation ${pushes} runs on 1 target`);
  return { ...parts, ...tab, proxy, a };
}
