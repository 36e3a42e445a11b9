// Clients such as Java's and `curl --http2` offer h2c with plain requests, and expect a plain answer if it is declined.
import type { IncomingMessage, Server } from 'node:http';
import type { Duplex } from 'node:stream';
import { Server as TlsServer } from 'node:tls';

type Wants = (request: IncomingMessage) => boolean;
/** Newer versions of Node ask this before they take a request for an upgrade. */
type AskingServer = Server & { shouldUpgradeCallback?: Wants };

export const isWebSocket: Wants = ({ headers }) => headers.upgrade?.toLowerCase() === 'websocket';

/** Has a request read again without its offer. Node 26 takes the body off the socket, but there it asks first. */
export function servePlainly(server: Server, request: IncomingMessage, socket: Duplex, head: Buffer): void {
  const lines = [`${request.method} ${request.url} HTTP/${request.httpVersion}`];
  for (let at = 0; at < request.rawHeaders.length; at += 2) {
    const [name, value] = request.rawHeaders.slice(at, at + 2);
    if (name!.toLowerCase() !== 'upgrade') lines.push(`${name}: ${value}`);
  }
  socket.unshift(Buffer.concat([Buffer.from(`${lines.join('\r\n')}\r\n\r\n`, 'latin1'), head]));
  server.emit(server instanceof TlsServer ? 'secureConnection' : 'connection', socket);
}

/**
 * Where Node asks, `decide` says which requests are upgrades; it is given the answer that held before.
 * Returns the way to undo that.
 */
export function chooseUpgrades(
  server: AskingServer,
  decide: (request: IncomingMessage, before: Wants) => boolean,
): () => void {
  const original = server.shouldUpgradeCallback;
  if (!original) return () => {};
  const before: Wants = (request) => original.call(server, request);
  let choosing = true;
  const choose: Wants = (request) => (choosing ? decide(request, before) : before(request));
  server.shouldUpgradeCallback = choose;
  return () => {
    choosing = false;
    if (server.shouldUpgradeCallback === choose) server.shouldUpgradeCallback = original;
  };
}
