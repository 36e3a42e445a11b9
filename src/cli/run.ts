import { once } from 'node:events';
import type { Server, ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Command, Option } from 'commander';
import type { Agent } from '../agent/index.js';
import type { Engine } from '../engines/engine.js';
import { deferred, maxDelayMs } from '../model/clock.js';
import { messageOf, RootswapError } from '../model/errors.js';
import { invalidOption } from '../model/options.js';
import {
  addConnectionOptions,
  type Connection,
  type ConnectionFlags,
  connectionOf,
  hasOrchestrator,
  setting,
} from './shared/connect.js';
import { stopRequested } from './shared/exit.js';
import { print, warn } from './shared/output.js';
import { defaultShutdownMs, reportCut, shutdownOption } from './shared/shutdown.js';
import { whole } from './shared/values.js';

interface Flags extends ConnectionFlags {
  export: string;
  port: number;
  host: string;
  http: boolean;
  keepInstances: boolean;
  name?: string;
  base?: string;
  cacheDir?: string;
  fallback?: string;
  onLeaseLost?: 'serve' | 'hold';
  executor?: string;
  context?: string;
  shutdownTimeoutMs?: number;
}

/** Swapped code may have left a pool or a timer, and no host of the user's is there to end the process. */
const exitSoon = (): void => void setTimeout(() => process.exit(), 200).unref();

export function runCommand(): Command {
  const command = new Command('run')
    .summary('be a target, and serve a module over HTTP')
    .description(
      "Be a target, and serve a module's default export over HTTP: a (request, response) function, a fetch " +
        'handler, or an Express, Koa, Hono or Fastify app.',
    )
    .argument('[module]', 'the module to serve', 'index')
    .option('--export <name>', 'the export to serve', 'default')
    .addOption(new Option('-p, --port <port>', 'the HTTP port').env('PORT').default(3000).argParser(whole))
    .option('--host <address>', 'the address to listen on', '127.0.0.1')
    .option('--no-http', 'serve nothing: only take calls and work orders')
    .addOption(setting('-r, --registry <name>', 'the registry (default: the local one\'s, or "default")'))
    .addOption(setting('--name <name>', "the target's name (default: host and process id)"))
    .addOption(
      setting('--base <dir>', 'where originals resolve from (default: the folder of `dev`, or here)'),
    )
    .addOption(setting('--cache-dir <dir>', 'keep the last generation, to start on with no orchestrator'))
    .addOption(setting('--fallback <dir>', 'serve this folder until an orchestrator has a generation'))
    .addOption(setting('--on-lease-lost <policy>', 'what to do when cut off').choices(['serve', 'hold']))
    .addOption(shutdownOption())
    .option('--no-keep-instances', 'run every module again at each push, changed or not')
    .addOption(setting('--executor <command or URL>', 'run BSL modules in 1C through this, with no HTTP'))
    .option('--context <name>', 'the 1C variable that the engine keeps its roots in')
    .action((module: string, flags: Flags) => run(module, flags).finally(exitSoon));
  return addConnectionOptions(command);
}

async function engineOf({ executor, context }: Flags): Promise<Engine | undefined> {
  if (executor === undefined) {
    if (context !== undefined) throw invalidOption('--context needs --executor.', 'start');
    return undefined;
  }
  const { bslEngine, commandExecutor, urlExecutor } = await import('../bsl.js');
  const execute = /^https?:\/\//i.test(executor) ? urlExecutor(executor) : commandExecutor(executor);
  return bslEngine({ execute, context });
}

/** Loads first what it needs, so that the adapter exists by the time the first generation is checked. */
async function serverFor(module: string, flags: Flags): Promise<(agent: Agent) => Server> {
  const { createServer } = await import('node:http');
  const { httpHandler } = await import('../agent/index.js');
  const { fetchListeners } = await import('./shared/fetch-listener.js');
  const convert = fetchListeners(module, flags.export);
  return (agent) => createServer(httpHandler(agent, module, { export: flags.export, convert }));
}

async function listen(server: Server, module: string, flags: Flags): Promise<void> {
  try {
    await once(server.listen(flags.port, flags.host), 'listening');
  } catch (error) {
    const message = `Cannot listen on port ${flags.port}; choose another with --port. ${messageOf(error)}`;
    throw new RootswapError('listen-failed', 'start', message);
  }
  const { address, family, port } = server.address() as AddressInfo;
  print(`serving ${module} at http://${family === 'IPv6' ? `[${address}]` : address}:${port}`);
}

/** Returns a function that stops listening, and ends each kept-alive connection after its running response. */
function closerOf(server: Server): () => void {
  const responses = new Set<ServerResponse>();
  server.prependListener('request', (_, response) => {
    responses.add(response);
    if (!server.listening) response.shouldKeepAlive = false;
    response.on('close', () => {
      responses.delete(response);
      if (!server.listening) server.closeIdleConnections();
    });
  });
  return () => {
    server.close();
    for (const response of responses) if (!response.headersSent) response.shouldKeepAlive = false;
  };
}

async function run(module: string, flags: Flags): Promise<void> {
  const { fallback } = flags;
  const alone = fallback !== undefined && !hasOrchestrator(flags);
  const {
    url,
    token,
    tls,
    registry = flags.registry,
    local,
  }: Partial<Connection> = alone ? {} : connectionOf(flags, 'agent');
  const watched = local?.registry === registry ? local?.dir : undefined;
  const { name, base = watched, cacheDir, onLeaseLost, connectTimeoutMs } = flags;
  const { connect } = await import('../agent/index.js');
  const { refusals } = await import('../agent/link.js');
  const engine = await engineOf(flags);
  const makeServer = flags.http && !engine ? await serverFor(module, flags) : undefined;
  const options = {
    url,
    token,
    tls,
    registry,
    name,
    base,
    cacheDir,
    fallback,
    onLeaseLost,
    connectTimeoutMs,
    engine,
  };
  const agent = await connect(flags.keepInstances ? options : { ...options, keepInstances: false });
  const stopped = stopRequested();
  // With no HTTP, an agent that was dismissed has no socket or timer left to keep the process.
  const alive = setInterval(() => {}, maxDelayMs);
  const server = makeServer?.(agent);
  const closeServer = server && closerOf(server);
  try {
    const tell = (): void => print(`${agent.name} runs generation ${agent.generation}`);
    if (agent.generation !== null) tell();
    else if (agent.status().connected) print(`${agent.name} joined ${registry}`);
    agent.on('swap', tell);
    agent.on('warning', ({ message }) => warn(message));
    const refused = deferred();
    agent.on('dismissed', (failure) => {
      if (agent.status().fallback && refusals.includes(failure.code))
        refused.reject(RootswapError.from(failure));
      else warn(failure.message);
    });
    agent.on('disconnect', () => {
      warn(`The connection was lost.${agent.generation === null ? '' : ' The active generation serves on.'}`);
    });
    agent.on('connect', () => print(`${agent.name} is connected`));
    if (server) await listen(server, module, flags);
    await Promise.race([stopped, refused.promise]);
  } finally {
    const { shutdownTimeoutMs = defaultShutdownMs } = flags;
    closeServer?.();
    const cut = await agent.shutDown(shutdownTimeoutMs).finally(() => clearInterval(alive));
    server?.closeAllConnections();
    reportCut(cut, shutdownTimeoutMs);
  }
}
