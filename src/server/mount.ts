import type { IncomingMessage, Server, ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import { Server as TlsServer } from 'node:tls';
import { unixAddress } from '../protocol/websocket.js';
import type { Endpoint } from './endpoint.js';
import { type Listener, tcpUrl } from './listen.js';
import { chooseUpgrades, isWebSocket, servePlainly } from './upgrades.js';

const takesUpgrades = (server: Server): boolean =>
  server.listeners('upgrade').some((each) => each !== otherUpgrade);

/**
 * Node takes a request for an upgrade only while someone listens. Orchestrators on one server share this. A
 * server with no upgrade listener of its own would have served the request as a plain one.
 */
function otherUpgrade(this: Server, request: IncomingMessage, socket: Duplex, head: Buffer): void {
  if (!takesUpgrades(this)) servePlainly(this, request, socket, head);
}

const mounts = new WeakMap<Server, Set<Endpoint>>();
const undo = new WeakMap<Server, () => void>();

function join(server: Server, endpoint: Endpoint): void {
  const joined = mounts.get(server);
  if (joined) return void joined.add(endpoint);
  const endpoints = new Set([endpoint]);
  mounts.set(server, endpoints);
  server.on('upgrade', otherUpgrade);
  undo.set(
    server,
    chooseUpgrades(server, (request, before) =>
      [...endpoints].some((each) => each.owns(request))
        ? isWebSocket(request)
        : takesUpgrades(server) && before(request),
    ),
  );
}

function leave(server: Server, endpoint: Endpoint): void {
  const endpoints = mounts.get(server)!;
  endpoints.delete(endpoint);
  if (endpoints.size > 0) return;
  mounts.delete(server);
  server.off('upgrade', otherUpgrade);
  undo.get(server)!();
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
      const [, socket, head] = args as [unknown, Duplex, Buffer];
      if (isWebSocket(request)) endpoint.upgrade(request, socket, head);
      else servePlainly(server, request, socket, head);
    } else return emit.call(server, event, ...args);
    return true;
  };
  server.emit = intercept;
  join(server, endpoint);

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
      leave(server, endpoint);
      if (server.emit === intercept) server.emit = emit;
    },
  };
}
