import type { IncomingMessage, Server, ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import { Server as TlsServer } from 'node:tls';
import { unixAddress } from '../protocol/websocket.js';
import type { Endpoint } from './endpoint.js';
import { type Listener, tcpUrl } from './listen.js';

/**
 * A server with no upgrade listener of its own would have served this request as a plain one, as clients that
 * offer h2c expect. So it is read again, without the offer.
 */
function servePlainly(server: Server, request: IncomingMessage, socket: Duplex, head: Buffer): void {
  const lines = [`${request.method} ${request.url} HTTP/${request.httpVersion}`];
  for (let at = 0; at < request.rawHeaders.length; at += 2) {
    const [name, value] = request.rawHeaders.slice(at, at + 2);
    if (name!.toLowerCase() !== 'upgrade') lines.push(`${name}: ${value}`);
  }
  socket.unshift(Buffer.concat([Buffer.from(`${lines.join('\r\n')}\r\n\r\n`, 'latin1'), head]));
  server.emit(server instanceof TlsServer ? 'secureConnection' : 'connection', socket);
}

/** Node takes a request for an upgrade only while someone listens. Orchestrators on one server share this. */
function otherUpgrade(this: Server, request: IncomingMessage, socket: Duplex, head: Buffer): void {
  if (this.listeners('upgrade').every((each) => each === otherUpgrade))
    servePlainly(this, request, socket, head);
}

const mounts = new WeakMap<Server, number>();

function countMount(server: Server, change: 1 | -1): void {
  const count = (mounts.get(server) ?? 0) + change;
  mounts.set(server, count);
  server.off('upgrade', otherUpgrade);
  if (count > 0) server.on('upgrade', otherUpgrade);
}

/**
 * Answers under `path` on the embedder's server. It steps in at `emit`, since every listener would otherwise
 * see the orchestrator's requests and answer them too, whenever it was added.
 */
export function mount(server: Server, path: string, endpoint: Endpoint): Listener {
  const emit = server.emit as (this: Server, event: string, ...args: unknown[]) => boolean;
  let mounted = true;
  const intercept = (event: string, ...args: unknown[]): boolean => {
    const request = args[0] as IncomingMessage;
    if (mounted && event === 'request' && endpoint.owns(request)) {
      endpoint.request(request, args[1] as ServerResponse);
    } else if (mounted && event === 'upgrade' && endpoint.owns(request)) {
      endpoint.upgrade(request, args[1] as Duplex, args[2] as Buffer);
    } else return emit.call(server, event, ...args);
    return true;
  };
  server.emit = intercept;
  countMount(server, 1);

  return {
    get url() {
      const address = server.address();
      if (address === null) return undefined;
      if (typeof address === 'string') return path === '' ? unixAddress(address) : undefined;
      return tcpUrl(server instanceof TlsServer, address.address, address.port, path);
    },
    async close() {
      if (!mounted) return;
      mounted = false;
      countMount(server, -1);
      if (server.emit === intercept) server.emit = emit;
    },
  };
}
