import { Command, Option } from 'commander';
import type { Client } from '../../client/index.js';
import type { RemoteRegistry } from '../../client/registry.js';
import { RootswapError } from '../../model/errors.js';
import { invalidOption } from '../../model/options.js';
import type { DialTls } from '../../protocol/websocket.js';
import { findDataDir, type Local, readLocal } from './local.js';
import { milliseconds, readOptionFile } from './values.js';

export interface ConnectionFlags {
  url?: string;
  token?: string;
  tokenFile?: string;
  registry?: string;
  dataDir?: string;
  ca?: string;
  clientCert?: string;
  clientKey?: string;
  servername?: string;
  connectTimeoutMs?: number;
  reconnectMs?: number;
  json?: boolean;
}

/** An option that `ROOTSWAP_<its name>` sets too. */
export function setting(flags: string, description: string): Option {
  const option = new Option(flags, description);
  return option.env(`ROOTSWAP_${option.name().toUpperCase().replaceAll('-', '_')}`);
}

/** Adds the options that `connectionOf` and `withClient` read. `--registry` is left to the caller. */
export function addConnectionOptions(command: Command): Command {
  const options = [
    setting('--url <addresses>', 'the orchestrator, or several with commas (default: the local one)'),
    setting('--token <token>', 'other users can see a flag, so prefer the variable'),
    setting('--token-file <file>', 'read the token from a file'),
    setting('--data-dir <dir>', 'where the local one keeps its data (default: the nearest .rootswap)'),
    setting('--ca <file>', 'the certificate authority to trust'),
    setting('--client-cert <file>', 'a client certificate'),
    setting('--client-key <file>', "the client certificate's key"),
    setting('--servername <name>', "the name that the orchestrator's certificate must carry"),
    setting('--connect-timeout-ms <ms>', 'how long an address may take to answer').argParser(milliseconds),
    setting('--reconnect-ms <ms>', 'how long to look for a lost leader').argParser(milliseconds),
  ];
  for (const option of options) command.addOption(option.helpGroup('Connection:'));
  // The file wins over the token, but no variable wins over a flag.
  return command.hook('preAction', () => {
    const sourceOf = (name: string) => command.getOptionValueSource(name);
    if (sourceOf('token') === 'cli' && sourceOf('tokenFile') === 'env')
      command.setOptionValue('tokenFile', undefined);
  });
}

/** A command that talks to one registry: it has `--json`, `--registry` and the connection's options. */
export function clientCommand(name: string): Command {
  const command = new Command(name)
    .option('--json', 'print the result, or the error, as JSON')
    .addOption(setting('-r, --registry <name>', 'the registry (default: the local one\'s, or "default")'));
  return addConnectionOptions(command);
}

export interface Connection {
  url: string;
  token: string;
  tls: DialTls | undefined;
  registry: string;
  /** Set when the address is that of the project's own `dev` or `serve`. */
  local: Local | undefined;
}

/** Whether `connectionOf` has an address to give. */
export const hasOrchestrator = (flags: ConnectionFlags): boolean =>
  flags.url !== undefined || readLocal(flags.dataDir ?? findDataDir())?.running === true;

/** Flags first, then variables, then what `dev` or `serve` left in the project. */
export function connectionOf(flags: ConnectionFlags, role: keyof Local['tokens'] = 'operator'): Connection {
  const given = readOptionFile('--token-file', flags.tokenFile)?.trim() ?? flags.token;
  const found = flags.url && given ? undefined : readLocal(flags.dataDir ?? findDataDir());
  const local = flags.url === undefined && found?.running ? found : undefined;
  const url = flags.url ?? local?.url;
  if (url === undefined) {
    const message =
      'No orchestrator runs in this project. Start `rootswap dev` or `rootswap serve`, or name one with --url and --token.';
    throw new RootswapError('unreachable', 'connect', message);
  }
  const token = given ?? found?.tokens[role];
  if (token === undefined) {
    const message =
      'A token is needed: set ROOTSWAP_TOKEN or --token-file. `rootswap token create` makes one.';
    throw invalidOption(message, 'connect');
  }
  const tls = {
    ca: readOptionFile('--ca', flags.ca) ?? local?.tls?.ca,
    cert: readOptionFile('--client-cert', flags.clientCert),
    key: readOptionFile('--client-key', flags.clientKey),
    servername: flags.servername ?? local?.tls?.servername,
  };
  const registry = flags.registry ?? local?.registry ?? 'default';
  return { url, token, tls: Object.values(tls).some(Boolean) ? tls : undefined, registry, local };
}

export interface Session {
  client: Client;
  registry: RemoteRegistry;
  local: Local | undefined;
}

/** Connects, does the work, and closes. */
export async function withClient<T>(
  flags: ConnectionFlags,
  work: (session: Session) => Promise<T>,
): Promise<T> {
  const { url, token, tls, registry, local } = connectionOf(flags);
  const { connectTimeoutMs, reconnectMs } = flags;
  const { connectClient } = await import('../../client/index.js');
  const client = await connectClient({ url, token, tls, connectTimeoutMs, reconnectMs });
  try {
    return await work({ client, registry: client.registry(registry), local });
  } finally {
    await client.close();
  }
}
