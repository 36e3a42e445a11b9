import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import { type WebSocket, WebSocketServer } from 'ws';
import type { Authenticator } from '../orchestrator/access/authenticator.js';
import type { OrchestratorCore } from '../orchestrator/core.js';
import { messageOf } from '../model/errors.js';
import { handshakeLimits } from '../protocol/channel.js';
import { adaptWebSocket } from '../protocol/websocket.js';
import { livenessRoute } from './health.js';
import type { ServerSettings } from './options.js';
import { BrowserGuard } from './origin.js';
import { refuseUpgrade, replyText, securityHeaders } from './replies.js';
import { type Route, routesOf } from './routes.js';

interface Serving {
  host: OrchestratorCore;
  door: Authenticator;
  routes: Route[];
  sockets: WebSocketServer;
}

const notServing = 'the orchestrator is starting or closing';

/** Answers requests and upgrades under one path, whichever server they came in by. */
export class Endpoint {
  readonly #settings: ServerSettings;
  readonly #path: string;
  readonly #guard: BrowserGuard;
  readonly #open = new Set<WebSocket>();
  #serving: Serving | undefined;

  constructor(settings: ServerSettings) {
    this.#settings = settings;
    this.#path = settings.path;
    this.#guard = new BrowserGuard(settings);
  }

  /** The address goes into the lease, so servers listen before there is a host to answer for. */
  serve(host: OrchestratorCore, door: Authenticator): void {
    const sockets = new WebSocketServer({
      noServer: true,
      clientTracking: false,
      perMessageDeflate: false,
      maxPayload: host.settings.limits.frameBytes,
    });
    this.#serving = { host, door, sockets, routes: routesOf(host, this.#settings) };
  }

  /** Takes nothing new. */
  stop(): void {
    for (const route of this.#serving?.routes ?? []) route.close?.();
    this.#serving = undefined;
  }

  /** Resolves once the sockets that the door has closed are gone, which takes a bounded time. */
  async drained(): Promise<void> {
    await Promise.all([...this.#open].map((ws) => new Promise((resolve) => ws.once('close', resolve))));
  }

  owns(request: IncomingMessage): boolean {
    return this.#pathOf(request) !== undefined;
  }

  request(request: IncomingMessage, response: ServerResponse): void {
    for (const [name, value] of Object.entries(securityHeaders)) response.setHeader(name, value);
    const path = this.#pathOf(request);
    if (path === undefined) return replyText(response, 404, 'Not found.');
    const { host, routes = [] } = this.#serving ?? {};
    const route = [livenessRoute, ...routes].find((route) => route.matches(path));
    if (!host && !route) return replyText(response, 503, `Unavailable: ${notServing}.`);
    const refusal = route?.anyHost ? undefined : this.#guard.checkHost(request);
    if (refusal) return replyText(response, 403, `Refused: ${refusal}.`);
    if (request.method !== 'GET' && request.method !== 'HEAD') {
      return replyText(response.setHeader('allow', 'GET, HEAD'), 405, 'Only GET and HEAD are answered.');
    }
    // A page's relative links need the slash. The redirect is relative too, so it holds behind a proxy.
    if (path === '')
      return void response.writeHead(308, { location: `./${this.#path.split('/').at(-1)}/` }).end();
    if (!route) return replyText(response, 404, 'Not found.');
    new Promise((resolve) => resolve(route.answer({ request, response, path }))).catch((error: unknown) => {
      host?.logger.error({ reason: messageOf(error) }, 'an HTTP request failed');
      if (response.headersSent) response.destroy();
      else replyText(response, 500, 'The request failed; the log says why.');
    });
  }

  upgrade(request: IncomingMessage, socket: Duplex, head: Buffer): void {
    const path = this.#pathOf(request);
    if (path !== '' && path !== '/') return refuseUpgrade(socket, 404, 'no orchestrator is at this path');
    if (!this.#serving) return refuseUpgrade(socket, 503, notServing);
    const { host, door, sockets } = this.#serving;
    // The handshake would wait for a term until it timed out, and say only that. A standby names the leader.
    const { failing, standsBy } = host.leadership;
    if (failing && !standsBy) return refuseUpgrade(socket, 503, "the orchestrator's store is unavailable");
    const peer = request.socket.remoteAddress ?? 'unix';
    const refusal = this.#guard.checkOrigin(request);
    if (refusal) {
      host.logger.warn({ peer }, `connection refused: ${refusal}`);
      return refuseUpgrade(socket, 403, refusal);
    }
    sockets.handleUpgrade(request, socket, head, (ws) => {
      this.#open.add(ws);
      ws.once('close', () => this.#open.delete(ws));
      // `ws` gathers a whole frame before anyone sees it, and a stranger must not make it gather megabytes.
      let allowance = handshakeLimits.messageBytes * 2;
      const meter = (chunk: Buffer): void => {
        if ((allowance -= chunk.length) < 0) ws.terminate();
      };
      socket.on('data', meter);
      void door.accept(adaptWebSocket(ws), { peer, welcomed: () => socket.off('data', meter) });
    });
  }

  #pathOf({ url = '' }: IncomingMessage): string | undefined {
    const path = url.split('?', 1)[0]!;
    return path === this.#path || path.startsWith(`${this.#path}/`)
      ? path.slice(this.#path.length)
      : undefined;
  }
}
