// server/ is the orchestrator's network side: listening, HTTP routes and clients' requests. It may import
// model/, protocol/, feed/ and the orchestrator's parts, but not core.ts or session.ts.
import { hostname } from 'node:os';
import type { Logger } from '../model/logger.js';
import { Endpoint } from './endpoint.js';
import { type Listener, listenOnPort, listenOnSocket } from './listen.js';
import { mount } from './mount.js';
import type { ServerSettings } from './options.js';

const everyInterface = /(?<=^wss?:\/\/)(0\.0\.0\.0|\[::\])(?=:)/;

/** Every way into one orchestrator: a port or the embedder's server, and a Unix socket. There may be none. */
export class Server {
  readonly endpoint: Endpoint;
  readonly #publicUrl: string | undefined;
  readonly #listeners: Listener[] = [];

  private constructor(settings: ServerSettings) {
    this.endpoint = new Endpoint(settings);
    this.#publicUrl = settings.publicUrl?.href.replace(/^http/, 'ws').replace(/\/$/, '');
  }

  static async open(settings: ServerSettings, logger: Logger): Promise<Server> {
    const server = new Server(settings);
    const { endpoint } = server;
    const listeners = server.#listeners;
    try {
      if (settings.server) listeners.push(mount(settings.server, settings.path, endpoint));
      if (settings.port !== undefined) listeners.push(await listenOnPort(settings, endpoint, logger));
      if (settings.socket !== undefined)
        listeners.push(await listenOnSocket(settings.socket, endpoint, logger));
    } catch (error) {
      await server.close();
      throw error;
    }
    return server;
  }

  /** How this machine reaches it. */
  get url(): string | undefined {
    return this.#listeners[0]?.url?.replace(everyInterface, '127.0.0.1');
  }

  /** How other machines reach it. */
  get address(): string | undefined {
    return this.#publicUrl ?? this.#listeners[0]?.url?.replace(everyInterface, hostname());
  }

  /** Where a browser finds the inspector. */
  get pageUrl(): string | undefined {
    const url = this.#publicUrl ?? this.url;
    return url?.startsWith('ws') ? `${url.replace(/^ws/, 'http')}/` : undefined;
  }

  /** Close the authenticator first. It ends the WebSockets, whose last messages are sent before this cuts the rest. */
  async close(): Promise<void> {
    this.endpoint.stop();
    await this.endpoint.drained();
    await Promise.all(this.#listeners.map((listener) => listener.close()));
  }
}
