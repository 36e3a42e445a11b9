import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import { type WebSocket, WebSocketServer } from 'ws';
import type { Authenticator } from '../orchestrator/access/authenticator.js';
import type { Limits } from '../model/limits.js';
import type { Logger } from '../model/logger.js';
import { messageOf } from '../model/errors.js';
import { handshakeLimits } from '../protocol/channel.js';
import { adaptWebSocket } from '../protocol/websocket.js';
import { livenessRoute, type Readiness, readinessRoute } from './health.js';
import { inspectorRoute } from './inspector.js';
import { type Measured, metricsRoute } from './metrics.js';
import type { ServerSettings } from './options.js';
import { BrowserGuard } from './origin.js';
import { refuseUpgrade, replyText, securityHeaders } from './replies.js';
import type { Route } from './route.js';

type Served = Readiness & Measured & { logger: Logger; settings: { limits: Limits } };

interface Serving {
  orchestrator: Served;
  authenticator: Pick<Authenticator, 'accept'>;
  /** The first that matches answers. */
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

  /** The address goes into the leader's lease, so servers listen before there is an orchestrator to answer for. */
  serve(orchestrator: Served, authenticator: Pick<Authenticator, 'accept'>): void {
    const sockets = new WebSocketServer({
      noServer: true,
      clientTracking: false,
      perMessageDeflate: false,
      maxPayload: orchestrator.settings.limits.frameBytes,
    });
    const metrics = this.#settings.metrics ? [metricsRoute(orchestrator)] : [];
    const routes = [readinessRoute(orchestrator), ...metrics, inspectorRoute];
    this.#serving = { orchestrator, authenticator, sockets, routes };
  }

  /** Takes nothing new. */
  stop(): void {
    for (const route of this.#serving?.routes ?? []) route.close?.();
    this.#serving = undefined;
  }

  /** Resolves once the sockets that the authenticator has closed are gone, which takes a bounded time. */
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
    const { orchestrator, routes = [] } = this.#serving ?? {};
    const route = [livenessRoute, ...routes].find((route) => route.matches(path));
    if (!orchestrator && !route) return replyText(response, 503, `Unavailable: ${notServing}.`);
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
      orchestrator?.logger.error({ reason: messageOf(error) }, 'an HTTP request failed');
      if (response.headersSent) response.destroy();
      else replyText(response, 500, 'The request failed; the log says why.');
    });
  }

  upgrade(request: IncomingMessage, socket: Duplex, head: Buffer): void {
    const path = this.#pathOf(request);
    if (path !== '' && path !== '/') return refuseUpgrade(socket, 404, 'no orchestrator is at this path');
    if (!this.#serving) return refuseUpgrade(socket, 503, notServing);
    const { orchestrator, authenticator, sockets } = this.#serving;
    // While the store is down a handshake could only time out, so refuse with the cause. A standby still
    // shakes hands, to name the leader, and so does one whose store is full, to say that.
    const { failing, standsBy, storeFull } = orchestrator.leadership;
    if (failing && !standsBy && !storeFull)
      return refuseUpgrade(socket, 503, "the orchestrator's store is unavailable");
    const peer = request.socket.remoteAddress ?? 'unix';
    const refusal = this.#guard.checkOrigin(request);
    if (refusal) {
      orchestrator.logger.warn({ peer }, `connection refused: ${refusal}`);
      return refuseUpgrade(socket, 403, refusal);
    }
    sockets.handleUpgrade(request, socket, head, (ws) => {
      this.#open.add(ws);
      ws.once('close', () => this.#open.delete(ws));
      // `ws` gathers a whole frame before anyone sees it, and a peer that has shown no token must not make it gather megabytes.
      let allowance = handshakeLimits.messageBytes * 2;
      const meter = (chunk: Buffer): void => {
        if ((allowance -= chunk.length) < 0) ws.terminate();
      };
      socket.on('data', meter);
      void authenticator.accept(adaptWebSocket(ws), { peer, welcomed: () => socket.off('data', meter) });
    });
  }

  #pathOf({ url = '' }: IncomingMessage): string | undefined {
    const path = url.split('?', 1)[0]!;
    return path === this.#path || path.startsWith(`${this.#path}/`)
      ? path.slice(this.#path.length)
      : undefined;
  }
}
