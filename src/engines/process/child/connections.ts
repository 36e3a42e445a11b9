/** Keeps track of the app's connections and requests. Everything here that runs for each request must be cheap. */
import { subscribe } from 'node:diagnostics_channel';
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { ServerHttp2Session } from 'node:http2';
import type { Server, Socket } from 'node:net';
import type { AppReport, Handle } from '../messages.js';
import { Connection, type HttpSocket } from './connection.js';
import { withParserSnapshot } from './parsers.js';

const maxPins = 100;
const key = Symbol('rootswap.connection');
type Tracked = HttpSocket & { [key]?: Connection; _parent?: Tracked };

export const connections = new Set<Connection>();
let calls = 0;
let errors = 0;
/** Node emits `connection`, `secureConnection` and `session` in the tick that it learns of each. */
let latest: Connection | undefined;
let onChange: ((connection: Connection) => void) | undefined;
let observer: Observer | undefined;

interface Observer {
  connected(connection: Connection): void;
  /** An upgrade has no `response`. */
  request(connection: Connection, request: IncomingMessage, response?: ServerResponse): void;
}

/** Lets a trial see each new connection and HTTP/1 request before the app does. */
export function observe(next: Observer | undefined): void {
  observer = next;
}

/** `listener` hears when a connection begins or ends a request, or closes. */
export function watchConnections(listener: typeof onChange): void {
  onChange = listener;
}

/** Returns a function that stops tracking new connections. */
export function track(server: Server, serverId: number): () => void {
  const onConnection = (socket: Socket) => {
    latest = (socket as Tracked)[key] ??= new Connection(socket as Tracked, server, serverId);
    connections.add(latest);
    socket.on('close', onClose);
    observer?.connected(latest);
  };
  server.prependListener('connection', onConnection);
  // A handshake can end after the server has closed, so these stay.
  if (!server.listeners('session').includes(onSession)) {
    server.prependListener('secureConnection', onSecure).prependListener('session', onSession);
    server.on('newListener', (event, listener) => listener !== onUpgrade && followUpgrades(server, event, 1));
    server.on(
      'removeListener',
      (event, listener) => listener !== onUpgrade && followUpgrades(server, event, 0),
    );
    for (const event of ['upgrade', 'connect']) followUpgrades(server, event, 0);
  }
  return () => server.off('connection', onConnection);
}

/** Node upgrades a connection only if someone listens for that, so `onUpgrade` listens only while the app does. */
function followUpgrades(server: Server, event: string, coming: number): void {
  if (event !== 'upgrade' && event !== 'connect') return;
  const following = server.listenerCount(event, onUpgrade);
  const wanted = server.listenerCount(event) - following + coming > 0;
  if (wanted && !following) server.prependListener(event, onUpgrade);
  if (!wanted && following) server.off(event, onUpgrade);
}

function onUpgrade(request: IncomingMessage): void {
  const connection = (request.socket as Tracked | undefined)?.[key];
  if (!connection) return;
  const { upgrade = request.method } = request.headers;
  begin(
    connection,
    upgrade?.toLowerCase() === 'websocket' ? 'WebSocket' : upgrade?.slice(0, 40),
    request.url,
  );
  connection.upgraded = true;
  observer?.request(connection, request);
}

function onClose(this: Tracked): void {
  const connection = this[key]!;
  clearTimeout(connection.adoptedTimer);
  connections.delete(connection);
  onChange?.(connection);
}

function onSecure(stream: Tracked): void {
  latest = stream._parent?.[key];
  if (!latest) return;
  latest.stream = stream;
  latest.since = performance.now();
  stream[key] = latest;
}

function onSession(session: ServerHttp2Session): void {
  const connection = latest;
  if (!connection || connection.session) return;
  connection.session = session;
  session.prependListener('stream', (stream, headers) => {
    begin(connection, headers[':method'], headers[':path']);
    connection.streams++;
    stream.once('close', () => {
      connection.streams--;
      end(connection, Number(stream.sentHeaders?.[':status']));
    });
  });
}

function begin(connection: Connection, method = '', url = ''): void {
  if (connection.counted) calls++;
  connection.method = method;
  connection.url = url;
  connection.since = performance.now();
}

function end(connection: Connection, status: number): void {
  if (status >= 500 && connection.counted) errors++;
  onChange?.(connection);
}

export function countRequests(): void {
  type Message = { request: IncomingMessage; response: ServerResponse; socket: Tracked };
  subscribe('http.server.request.start', (message) => {
    const { request, response, socket } = message as Message;
    const connection = socket[key];
    if (!connection) return;
    begin(connection, request.method, request.url);
    observer?.request(connection, request, response);
    if (onChange && !connection.movable) response.shouldKeepAlive = false;
  });
  subscribe('http.server.response.finish', (message) => {
    const { request, response, socket } = message as Message;
    const connection = socket[key];
    if (!connection) return;
    end(connection, response.statusCode);
    // A response can end before its request's body has arrived.
    if (onChange && !request.complete) request.once('end', () => onChange?.(connection));
  });
}

/** The connection just made from `handle`, unless the server dropped it. */
export function connectionOf(handle: Handle): Connection | undefined {
  return latest?.socket._handle === handle ? latest : undefined;
}

/** `server.close()` closes idle connections, but would miss those that came from another process. */
export function closeAdopted(serverId: number): void {
  for (const connection of connections) if (connection.serverId === serverId) connection.closeIfUnused();
}

export function pinned(): Connection[] {
  return withParserSnapshot(() =>
    [...connections].filter((connection) => !connection.socket.destroyed && !connection.idle),
  );
}

export function report(): AppReport {
  const now = performance.now();
  const all = pinned().sort((a, b) => a.since - b.since);
  return {
    calls,
    errors,
    pinned: all.length,
    pins: all.slice(0, maxPins).map((connection) => connection.pin(now)),
  };
}
