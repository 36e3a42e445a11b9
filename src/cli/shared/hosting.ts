// What `serve` and `dev` have in common: an orchestrator's options, and leaving word of it in the project.
import { X509Certificate } from 'node:crypto';
import type { Command, Option } from 'commander';
import { defaultSettings, type SettingsOptions } from '../../orchestrator/settings.js';
import { RootswapError } from '../../model/errors.js';
import { defaultLimits, type Limits } from '../../model/limits.js';
import { invalidOption } from '../../model/options.js';
import type { Orchestrator, OrchestratorOptions } from '../../orchestrator/api/orchestrator.js';
import { parseToken } from '../../protocol/token.js';
import { setting } from './connect.js';
import { type Local, readLocal } from './local.js';
import { type StoreFlags, storeOptions } from './store-options.js';
import { bytes, milliseconds, readOptionFile, whole, yesOrNo } from './values.js';

export interface HostFlags
  extends
    StoreFlags,
    Omit<SettingsOptions, 'limits'>,
    Partial<Record<`max${Capitalize<keyof Limits>}`, number>>,
    Pick<OrchestratorOptions, 'port' | 'host' | 'insecure' | 'socket' | 'path' | 'publicUrl' | 'metrics'> {
  allowedHosts?: string;
  tlsCert?: string;
  tlsKey?: string;
  tlsCa?: string;
  tlsPassphrase?: string;
  json?: boolean;
}

const settings: Record<keyof typeof defaultSettings, string> = {
  heartbeatMs: 'how often agents report',
  leaseMs: 'how long a silent target or leader keeps its place',
  keep: 'how many generations stay retained',
  waitTimeoutMs: 'how long a push waits for targets',
  prepareTimeoutMs: 'how long targets have to prepare',
  drainTimeoutMs: 'how long a hold waits for running operations',
  swapTimeoutMs: "how long a swap's receipt may take",
  decisionTimeoutMs: 'how long a prepared candidate waits for its commit',
};

const limits: Record<keyof Limits, string> = {
  frameBytes: 'one WebSocket frame',
  moduleBytes: 'one source file',
  bundleModules: 'modules in one bundle',
  jsonDepth: 'nesting of JSON in a message',
  pendingHandshakes: 'connections that have not yet proved a token',
  handshakeMs: 'time to prove a token',
  queuedPushes: 'pushes waiting in one registry',
  bufferedBytes: 'bytes waiting for one slow reader',
  uploadBytes: 'bytes that one client has uploaded and not yet pushed',
  pendingRequests: 'unanswered requests of one client',
  callBytes: "a call's result",
  orderBytes: "an order's arguments, checkpoint or result",
  openOrders: 'orders of one registry that have not ended',
  endedOrders: 'ended orders that one registry remembers',
};

export const kebab = (name: string): string => name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
const limitFlag = (name: string): string => `max${name[0]!.toUpperCase()}${name.slice(1)}`;

function numeric(name: string, description: string, initial: number): Option {
  const [unit, parse] = name.endsWith('Ms')
    ? ['ms', milliseconds]
    : name.endsWith('Bytes')
      ? ['size', bytes]
      : ['count', whole];
  return setting(`--${kebab(name)} <${unit}>`, `${description} (default: ${initial})`).argParser(parse);
}

/** An option that is on or off. Its variable is read for its value: `ROOTSWAP_INSECURE=false` is off. */
export const toggle = (name: string, description: string): Option =>
  setting(`--${name} [yes|no]`, description).preset('yes').argParser(yesOrNo);

export function addHostOptions(command: Command, defaultPort: string): Command {
  const groups: Record<string, Option[]> = {
    'Network:': [
      setting('--port <port>', `0 takes a free one (default: ${defaultPort})`).argParser(whole),
      setting('--host <host>', 'the interface to listen on (default: 127.0.0.1)'),
      setting('--socket <path>', 'a Unix socket that only its owner can open'),
      setting('--path <path>', 'the path under which everything is served (default: /)'),
      setting('--public-url <url>', "the address that others use, such as a proxy's"),
      setting('--allowed-hosts <names>', 'more host names that browsers may use, with commas'),
      setting('--tls-cert <file>', 'serve wss and https with this certificate'),
      setting('--tls-key <file>', "the certificate's key"),
      setting('--tls-passphrase <text>', "the key's passphrase; prefer the variable"),
      setting('--tls-ca <file>', 'require a client certificate from this authority'),
      toggle('insecure', 'allow listening beyond loopback without TLS'),
      toggle('metrics', 'serve /metrics (default: yes)'),
    ],
    'Store:': [setting('--data-dir <dir>', 'the data directory (default: .rootswap)'), ...storeOptions()],
    'Timing:': Object.entries(defaultSettings).map(([name, initial]) =>
      numeric(name, settings[name as keyof typeof settings], initial),
    ),
    'Limits:': Object.entries(defaultLimits).map(([name, initial]) =>
      numeric(limitFlag(name), limits[name as keyof Limits], initial),
    ),
  };
  for (const [group, options] of Object.entries(groups)) {
    for (const option of options) command.addOption(option.helpGroup(group));
  }
  return command;
}

function tlsOf({ tlsCert, tlsKey, tlsCa, tlsPassphrase }: HostFlags): OrchestratorOptions['tls'] {
  if ((tlsCert ?? tlsKey ?? tlsCa ?? tlsPassphrase) === undefined) return undefined;
  const [cert, key] = [readOptionFile('--tls-cert', tlsCert), readOptionFile('--tls-key', tlsKey)];
  if (cert === undefined || key === undefined) {
    throw invalidOption('TLS needs both --tls-cert and --tls-key.', 'start');
  }
  return { cert, key, ca: readOptionFile('--tls-ca', tlsCa), passphrase: tlsPassphrase };
}

export function orchestratorOptions(flags: HostFlags): OrchestratorOptions {
  const { port, host, insecure, socket, path, publicUrl, dataDir, store, schema, storeTimeoutMs } = flags;
  const pick = (names: string[], flagOf = (name: string) => name): object =>
    Object.fromEntries(names.map((name) => [name, flags[flagOf(name) as keyof HostFlags]]));
  return {
    ...{ port, host, insecure, socket, path, publicUrl, dataDir, store, schema, storeTimeoutMs },
    ...pick(Object.keys(settings)),
    limits: pick(Object.keys(limits), limitFlag),
    allowedHosts: flags.allowedHosts?.split(/[\s,]+/).filter(Boolean),
    tls: tlsOf(flags),
    metrics: flags.metrics,
  };
}

/** The library's messages name its options, and the user here typed flags. */
function inFlags(message: string): string {
  const names = [...Object.keys(settings), 'publicUrl', 'allowedHosts', 'storeTimeoutMs', 'dataDir'];
  return message
    .replace(/\blimits\.(\w+)/g, (_, name: string) => `--${kebab(limitFlag(name))}`)
    .replace(/\btls\.(cert|key|ca)\b/g, '--tls-$1')
    .replace(/^(port|host|socket|path|store|schema|keep)(?= )/, '--$1')
    .replace(/\b[a-z]+[A-Z]\w+/g, (name) => (names.includes(name) ? `--${kebab(name)}` : name));
}

export async function startOrchestrator(options: OrchestratorOptions): Promise<Orchestrator> {
  const { createOrchestrator } = await import('../../orchestrator/api/orchestrator.js');
  try {
    return await createOrchestrator(options);
  } catch (error) {
    const wrongOption = error instanceof RootswapError && error.code === 'invalid-option';
    throw wrongOption ? invalidOption(inFlags(error.message), 'start') : error;
  }
}

/** What an earlier start left. One that cannot be read is about to be replaced. */
export function earlierLocal(dataDir: string): Local | undefined {
  try {
    return readLocal(dataDir);
  } catch {
    return undefined;
  }
}

/** Lets commands on this machine reach by loopback a certificate that is self-signed or names another host. */
function localTls(pem: string | Buffer): Local['tls'] {
  const certificate = new X509Certificate(pem);
  const name = /(?:^|, )DNS:([\w.*-]+)/.exec(certificate.subjectAltName ?? '')?.[1];
  return {
    ca: certificate.subject === certificate.issuer ? certificate.toString() : undefined,
    servername: name?.replace('*', 'local'),
  };
}

/** Needs a leader. Earlier tokens are kept while the store knows them, so a restart locks nobody out. */
export async function describeLocal(
  orchestrator: Orchestrator,
  { tls }: OrchestratorOptions,
  earlier: Local | undefined,
): Promise<Local> {
  const known = new Set((await orchestrator.listTokens()).map(({ id }) => id));
  const tokenFor = async (role: keyof Local['tokens']): Promise<string> => {
    const token = earlier?.tokens[role];
    if (token !== undefined && known.has(parseToken(token).id)) return token;
    return orchestrator.createToken({ role, name: `local-${role}` });
  };
  const tokens = { operator: await tokenFor('operator'), agent: await tokenFor('agent') };
  return { format: 1, running: true, url: orchestrator.url!, tokens, tls: tls && localTls(tls.cert) };
}
