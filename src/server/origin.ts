import type { IncomingMessage } from 'node:http';
import { isIP } from 'node:net';
import { hostname } from 'node:os';
import type { ServerSettings } from './options.js';

const parse = (url: string): URL | undefined => (URL.canParse(url) ? new URL(url) : undefined);

/** Keeps other web sites from using a visitor's browser to reach the orchestrator. Each check returns why not. */
export class BrowserGuard {
  readonly #names: Set<string>;
  readonly #publicOrigin: string | undefined;

  constructor({ host, publicUrl, allowedHosts }: ServerSettings) {
    const names = ['localhost', host, hostname(), publicUrl?.hostname ?? host, ...allowedHosts];
    this.#names = new Set(names.map((name) => name.toLowerCase()));
    this.#publicOrigin = publicUrl?.origin;
  }

  /** Another site can point its own name at this address, but cannot come by an IP address or one of ours. */
  checkHost({ headers: { host = '' } }: IncomingMessage): string | undefined {
    const name = /^[\w.:[\]-]+$/.test(host) ? parse(`http://${host}`)?.hostname : undefined;
    if (name && (isIP(name.replace(/^\[|\]$/g, '')) || this.#names.has(name))) return undefined;
    return 'this host name is not one the orchestrator knows; set publicUrl or allowedHosts';
  }

  /** Browsers always send an Origin with an upgrade. Agents and clients send none, and may come by any name. */
  checkOrigin(request: IncomingMessage): string | undefined {
    const { origin, host } = request.headers;
    if (origin === undefined || origin === this.#publicOrigin) return undefined;
    const page = /^https?:/.test(origin) ? parse(origin) : undefined;
    if (page && page.origin === parse(`${page.protocol}//${host}`)?.origin) return this.checkHost(request);
    return 'pages of another origin may not connect; behind a proxy, set publicUrl';
  }
}
