import { once } from 'node:events';
import type { Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Command, Option } from 'commander';
import type { Agent } from '../agent/index.js';
import type { Engine } from '../engines/engine.js';
import { maxDelayMs } from '../model/clock.js';
import { messageOf, RootswapError } from '../model/errors.js';
import { invalidOption } from '../model/options.js';
import { addConnectionOptions, type ConnectionFlags, connectionOf, setting } from './shared/connect.js';
import { stopRequested } from './shared/exit.js';
import { print, warn } from './shared/output.js';
import { whole } from './shared/values.js';

interface Flags extends ConnectionFlags {
  export: string;
  port: number;
  host: string;
  http: boolean;
  name?: string;
  base?: string;
  cacheDir?: string;
  onLeaseLost?: 'serve' | 'hold';
  executor?: string;
  context?: string;
}

/** Swapped code may have left a pool or a timer, and no host of the user's is there to end the process. */
const exitSoon = (): void => void setTimeout(() => process.exit(), 200).unref();

export function runCommand(): Command {
  const command = new Command('run')
    .summary('be a target, and serve a module over HTTP')
    .description(
      "Be a target, and serve a module's default export over HTTP: a (request, response) function, a fetch " +
        'handler, or an Express, Hono or Fastify app.',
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
    .addOption(setting('--on-lease-lost <policy>', 'what to do when cut off').choices(['serve', 'hold']))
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

async function serve(agent: Agent, module: string, flags: Flags): Promise<Server> {
  const { createServer } = await import('node:http');
  const { getRequestListener } = await import('@hono/node-server');
  const { httpHandler } = await import('../agent/index.js');
  const { isResponse, notAHandler } = await import('../agent/adapters/common.js');
  type Fetch = Parameters<typeof getRequestListener>[0];

  const checked = (result: unknown): unknown => {
    if (result instanceof Promise) return result.then(checked);
    if (isResponse(result)) return result;
    const given = result === undefined ? 'nothing' : `a value of type ${typeof result}`;
    const expected = `a function that returns a Response, or takes (request, response). It returned ${given}`;
    throw notAHandler(module, flags.export, expected);
  };

  const listeners = new WeakMap<object, unknown>();
  // A handler of Node's kind needs its second parameter, so a function without one is a fetch handler.
  const convert = (exported: unknown): unknown => {
    const app = exported as { fetch?: Fetch } | Fetch | undefined;
    const fetch = typeof app === 'function' ? app.length < 2 && app : app?.fetch?.bind(app);
    if (!fetch) return exported;
    if (!listeners.has(app!)) {
      const errorHandler = (error: unknown): never => {
        throw error;
      };
      const answer: Fetch = (request, env) => checked(fetch(request, env));
      listeners.set(app!, getRequestListener(answer, { overrideGlobalObjects: false, errorHandler }));
    }
    return listeners.get(app!);
  };
  const server = createServer(httpHandler(agent, module, { export: flags.export, convert }));
  try {
    await once(server.listen(flags.port, flags.host), 'listening');
  } catch (error) {
    const message = `Cannot listen on port ${flags.port}; choose another with --port. ${messageOf(error)}`;
    throw new RootswapError('listen-failed', 'start', message);
  }
  const { address, family, port } = server.address() as AddressInfo;
  print(`serving ${module} at http://${family === 'IPv6' ? `[${address}]` : address}:${port}`);
  return server;
}

async function run(module: string, flags: Flags): Promise<void> {
  const { url, token, tls, registry, local } = connectionOf(flags, 'agent');
  const watched = local?.registry === registry ? local.dir : undefined;
  const { name, base = watched, cacheDir, onLeaseLost, connectTimeoutMs } = flags;
  const { connect } = await import('../agent/index.js');
  const engine = await engineOf(flags);
  const options = { url, token, tls, registry, name, base, cacheDir, onLeaseLost, connectTimeoutMs, engine };
  const agent = await connect(options);
  const stopped = stopRequested();
  // With no HTTP, an agent that was dismissed has no socket or timer left to keep the process.
  const alive = setInterval(() => {}, maxDelayMs);
  let server: Server | undefined;
  try {
    const tell = (): void => print(`${agent.name} runs generation ${agent.generation}`);
    if (agent.generation === null) print(`${agent.name} joined ${registry}`);
    else tell();
    agent.on('swap', tell);
    agent.on('warning', ({ message }) => warn(message));
    agent.on('dismissed', ({ message }) => warn(message));
    agent.on('disconnect', () => {
      warn(`The connection was lost.${agent.generation === null ? '' : ' The active generation serves on.'}`);
    });
    agent.on('connect', () => print(`${agent.name} is connected`));
    if (flags.http && !engine) server = await serve(agent, module, flags);
    await stopped;
  } finally {
    clearInterval(alive);
    server?.close();
    await agent.close();
    server?.closeAllConnections();
  }
}
