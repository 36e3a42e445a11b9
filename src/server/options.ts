import type { Server } from 'node:http';
import { BlockList, isIP, Server as NetServer } from 'node:net';
import { checkOptions, invalidOption } from '../model/options.js';
import { holdsToken } from '../protocol/token.js';
import { checkPem } from '../protocol/websocket.js';

/** Certificates and keys are PEM text, not paths. */
export interface ServerTls {
  cert: string | Buffer;
  key: string | Buffer;
  passphrase?: string | undefined;
  /** When given, every peer must also show a certificate from one of these authorities. */
  ca?: string | Buffer | (string | Buffer)[] | undefined;
}

export interface ServerOptions {
  /** The TCP port; 0 takes a free one. Default: no port. */
  port?: number | undefined;
  /** The interface to listen on. Default `127.0.0.1`. Beyond loopback it needs `tls` or `insecure`. */
  host?: string | undefined;
  /** Serve `wss` and `https` on the port. Default: no TLS. */
  tls?: ServerTls | undefined;
  /** Allows listening beyond loopback without TLS, as behind a proxy that ends it. Default false. */
  insecure?: boolean | undefined;
  /** The path of a Unix socket that only its owner can open. Default: none. */
  socket?: string | undefined;
  /** Your own HTTP or HTTPS server, to be answered on under `path`. Its other requests stay yours. */
  server?: Server | undefined;
  /** The path under which everything is served. Default `/`, or `/rootswap` on your own `server`. */
  path?: string | undefined;
  /** The address by which others reach this orchestrator, such as a proxy's. Default: where it listens. */
  publicUrl?: string | undefined;
  /** Host names that browsers may use, besides IP addresses, `localhost`, `host` and that of `publicUrl`. */
  allowedHosts?: readonly string[] | undefined;
  /** Serve `/metrics`, which needs no token. Default true. */
  metrics?: boolean | undefined;
}

export const serverOptionNames = [
  'port',
  'host',
  'tls',
  'insecure',
  'socket',
  'server',
  'path',
  'publicUrl',
  'allowedHosts',
  'metrics',
] as const satisfies (keyof ServerOptions)[];

export interface ServerSettings extends Pick<ServerOptions, 'port' | 'tls' | 'socket' | 'server'> {
  host: string;
  insecure: boolean;
  /** Empty, or with a leading slash and no trailing one. */
  path: string;
  /** With the scheme `http` or `https`. */
  publicUrl: URL | undefined;
  allowedHosts: string[];
  metrics: boolean;
}

const invalid = (message: string): Error => invalidOption(message, 'start');

const loopback = new BlockList();
loopback.addSubnet('127.0.0.0', 8);
loopback.addAddress('::1', 'ipv6');

export const isLoopback = (ip: string): boolean => loopback.check(ip, isIP(ip) === 6 ? 'ipv6' : 'ipv4');

function checkTls(tls: ServerTls): void {
  checkOptions('tls', tls, ['cert', 'key', 'passphrase', 'ca'], 'start');
  if (!tls.cert || !tls.key) throw invalid('tls needs both cert and key.');
  for (const option of ['cert', 'key', 'ca'] as const) checkPem(`tls.${option}`, tls[option]);
}

function checkPublicUrl(text: unknown): URL {
  const fits = typeof text === 'string' && /^(ws|http)s?:\/\/[^@?#,]+$/i.test(text) && !holdsToken(text);
  if (fits && URL.canParse(text)) return new URL(text.replace(/^ws/i, 'http'));
  throw invalid('publicUrl must look like wss://host/path, with no user name, query or fragment.');
}

function checkHosts(names: unknown): string[] {
  const isHostName = (name: unknown): name is string => typeof name === 'string' && /^[\w.-]+$/.test(name);
  if (Array.isArray(names) && names.every(isHostName)) return names.map((name) => name.toLowerCase());
  throw invalid('allowedHosts must be a list of host names, with no scheme, port or wildcard.');
}

export function resolveServerSettings(options: ServerOptions): ServerSettings {
  const { port, host = '127.0.0.1', tls, insecure = false, socket, server } = options;
  const { path = server ? '/rootswap' : '/', publicUrl, allowedHosts = [], metrics = true } = options;
  if (port !== undefined && !(Number.isInteger(port) && port >= 0 && port <= 65_535)) {
    throw invalid('port must be a whole number from 0 to 65535.');
  }
  for (const option of ['host', 'tls'] as const) {
    if (port === undefined && options[option] !== undefined) throw invalid(`${option} needs a port.`);
  }
  if (typeof host !== 'string' || host === '') throw invalid('host must be a name or an IP address.');
  if (typeof insecure !== 'boolean') throw invalid('insecure must be true or false.');
  if (typeof metrics !== 'boolean') throw invalid('metrics must be true or false.');
  if (tls !== undefined) checkTls(tls);
  if (socket !== undefined && (typeof socket !== 'string' || socket === '' || socket.includes('\0'))) {
    throw invalid('socket must be the path of a file.');
  }
  if (server !== undefined && !(server instanceof NetServer)) {
    throw invalid(
      "server must be a node:http or node:https server, such as what Express's listen() returns.",
    );
  }
  if (server && port !== undefined) throw invalid('Give either server or port, not both.');
  if (socket !== undefined && path !== '/') throw invalid('socket cannot be combined with path or server.');
  if (typeof path !== 'string' || !/^(?=\/)(\/(?!\.+(\/|$))[\w.~-]+)*\/?$/.test(path)) {
    throw invalid('path must look like /rootswap.');
  }
  return {
    port,
    host: host.replace(/^\[(.*)\]$/, '$1'),
    tls,
    insecure,
    socket,
    server,
    path: path.replace(/\/$/, ''),
    publicUrl: publicUrl === undefined ? undefined : checkPublicUrl(publicUrl),
    allowedHosts: checkHosts(allowedHosts),
    metrics,
  };
}
