import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import path from 'node:path';
import { isMainThread } from 'node:worker_threads';
import { messageOf, RootswapError } from '../model/errors.js';
import type { Logger } from '../model/logger.js';
import { invalidOption } from '../model/options.js';
import { unixAddress } from '../protocol/websocket.js';
import type { Endpoint } from './endpoint.js';
import { isLoopback, type ServerSettings, type ServerTls } from './options.js';
import { chooseUpgrades, isWebSocket, servePlainly } from './upgrades.js';

/** One place where the orchestrator accepts connections. */
export interface Listener {
  /** Undefined while the embedder's server is not listening. */
  readonly url: string | undefined;
  close(): Promise<void>;
}

/** How long a connection may take to become a request or a WebSocket. */
const arrivalMs = 10_000;
const timeouts = { headersTimeout: arrivalMs, requestTimeout: arrivalMs, connectionsCheckingInterval: 2000 };
/** Room for a fleet that dials all at once after a restart. */
const backlog = 4096;
/** The system cuts a longer path short without a word. */
const maxSocketPathBytes = process.platform === 'linux' ? 107 : 103;

export function tcpUrl(secure: boolean, host: string, port: number, path: string): string {
  return `${secure ? 'wss' : 'ws'}://${net.isIPv6(host) ? `[${host}]` : host}:${port}${path}`;
}

function listenFailed(where: string, error: unknown): RootswapError {
  const reasons: Record<string, string> = {
    EADDRINUSE: 'something else listens there',
    EACCES: 'this user may not',
    EADDRNOTAVAIL: 'this machine has no such address',
    ENOTFOUND: 'the name is not known',
  };
  const why = reasons[(error as NodeJS.ErrnoException).code ?? ''] ?? messageOf(error);
  return new RootswapError('listen-failed', 'start', `Cannot listen on ${where}: ${why}.`, { cause: error });
}

function createServer(tls: ServerTls | undefined): http.Server {
  if (!tls) return http.createServer(timeouts);
  try {
    const requestCert = tls.ca !== undefined;
    return https.createServer({ ...timeouts, ...tls, requestCert, handshakeTimeout: arrivalMs });
  } catch (error) {
    throw invalidOption(`tls.cert and tls.key cannot be used: ${messageOf(error)}.`, 'start');
  }
}

/** Resolves, once `bind` has made the server listen, with the way to close it. */
async function run(server: http.Server, endpoint: Endpoint, logger: Logger, bind: () => void) {
  const connections = new Set<net.Socket>();
  server.on('connection', (socket) => {
    // A connection whose offer of an upgrade is declined comes here again.
    if (connections.has(socket)) return;
    connections.add(socket);
    socket.once('close', () => connections.delete(socket));
  });
  server.on('request', (request, response) => endpoint.request(request, response));
  server.on('upgrade', (request, socket, head) => {
    if (isWebSocket(request)) endpoint.upgrade(request, socket, head);
    else servePlainly(server, request, socket, head);
  });
  chooseUpgrades(server, isWebSocket);
  server.setTimeout(arrivalMs);
  bind();
  await once(server, 'listening');
  // Running out of file descriptors must not end the embedder's process.
  server.on('error', (error) => logger.error({ reason: messageOf(error) }, 'a connection was not accepted'));
  return (): Promise<void> =>
    new Promise((resolve) => {
      server.close(() => resolve());
      for (const socket of connections) socket.destroy();
    });
}

export async function listenOnPort(
  settings: ServerSettings,
  endpoint: Endpoint,
  logger: Logger,
): Promise<Listener> {
  const { host, port, tls, insecure } = settings;
  const failed = (error: unknown): never => {
    throw listenFailed(`${host}:${port}`, error);
  };
  // The address that is checked is the one that is bound, whatever the name says.
  const { address } = await lookup(host).catch(failed);
  if (!tls && !insecure && !isLoopback(address)) {
    throw invalidOption(
      `Listening on ${host} without TLS lets the network read code and calls. Give tls, or set insecure (--insecure) if something else protects the link.`,
      'start',
    );
  }
  const server = createServer(tls);
  const bind = (): unknown => server.listen({ host: address, port, backlog, exclusive: true });
  const close = await run(server, endpoint, logger, bind).catch(failed);
  return { url: tcpUrl(!!tls, host, (server.address() as net.AddressInfo).port, settings.path), close };
}

/** A killed orchestrator leaves its socket's file behind. Nothing else at that path is touched. */
async function removeIfStale(file: string): Promise<void> {
  const stats = fs.lstatSync(file, { throwIfNoEntry: false });
  if (!stats) return;
  if (!stats.isSocket()) throw new Error('a file that is not a socket is in the way');
  const probe = net.connect(file);
  await once(probe, 'connect').catch((error: NodeJS.ErrnoException) => {
    if (error.code === 'ECONNREFUSED') fs.rmSync(file, { force: true });
  });
  probe.destroy();
}

export async function listenOnSocket(socket: string, endpoint: Endpoint, logger: Logger): Promise<Listener> {
  const file = path.resolve(socket);
  if (process.platform === 'win32') throw invalidOption('socket needs a POSIX system. Use port.', 'start');
  if (Buffer.byteLength(file) > maxSocketPathBytes) {
    throw invalidOption(`The socket's path is longer than ${maxSocketPathBytes} bytes: ${file}`, 'start');
  }
  const server = createServer(undefined);
  try {
    fs.mkdirSync(path.dirname(file), { recursive: true, mode: 0o700 });
    await removeIfStale(file);
    const close = await run(server, endpoint, logger, () => {
      // The mask closes the moment between the file's making and its chmod. A worker cannot set one.
      const mask = isMainThread ? process.umask(0o077) : undefined;
      try {
        server.listen({ path: file, backlog, exclusive: true });
      } finally {
        if (mask !== undefined) process.umask(mask);
      }
    });
    fs.chmodSync(file, 0o600);
    return { url: unixAddress(file), close };
  } catch (error) {
    server.close();
    throw listenFailed(file, error);
  }
}
