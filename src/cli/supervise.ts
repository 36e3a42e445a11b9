import path from 'node:path';
import { Command, Option } from 'commander';
import type { Agent } from '../agent/index.js';
import { deferred, maxDelayMs } from '../model/clock.js';
import { RootswapError, toFailure } from '../model/errors.js';
import { addAppOptions, appEngine, type AppFlags } from './shared/app-options.js';
import {
  addConnectionOptions,
  type ConnectionFlags,
  connectionOf,
  hasOrchestrator,
  setting,
} from './shared/connect.js';
import { note, showFailure, warn } from './shared/output.js';
import { defaultShutdownMs, reportCut, shutdownOption } from './shared/shutdown.js';
import { milliseconds } from './shared/values.js';
import { stoppedOrOrphaned } from './shared/wrappers.js';

interface Flags extends ConnectionFlags, AppFlags {
  name?: string;
  base?: string;
  cacheDir?: string;
  onLeaseLost?: 'serve' | 'hold';
}

type AppEngine = Awaited<ReturnType<typeof appEngine>>;

/** Standard output is left to the app. */
function tellOf(agent: Agent): void {
  agent.on('swap', ({ generation }) => note(`${agent.name} runs generation ${generation}`));
  agent.on('connect', () => note(`${agent.name} is connected`));
  agent.on('disconnect', () => warn('The connection to the orchestrator was lost. It is dialled again.'));
  agent.on('warning', ({ message }) => warn(message));
  agent.on('dismissed', ({ message }) => warn(message));
}

/** With no orchestrator nothing else can come to serve, so an app that does not start is the end. */
async function runAlone(
  engine: AppEngine,
  entry: string,
  flags: Flags,
  stopped: Promise<unknown>,
): Promise<void> {
  const { checkMayRunAlone } = await import('../agent/options.js');
  note(`${checkMayRunAlone(flags)} Running ${entry} from disk; set ROOTSWAP_URL to take pushes.`);
  try {
    await Promise.race([stopped, engine.startFallback(entry).then(() => stopped)]);
  } finally {
    await engine.close();
  }
}

async function runAsTarget(
  engine: AppEngine,
  entry: string,
  flags: Flags,
  stopped: Promise<unknown>,
): Promise<void> {
  const { connectWithFallback } = await import('../agent/fallback.js');
  const { url, token, tls, registry } = connectionOf(flags, 'agent');
  const { name, cacheDir, onLeaseLost, connectTimeoutMs } = flags;
  const refused = deferred();
  let stopping = false;
  const { agent, connected } = await connectWithFallback(
    { url, token, tls, registry, name, cacheDir, onLeaseLost, connectTimeoutMs, engine },
    {
      start(why) {
        note(`${why} Running ${entry} from disk until there is a generation.`);
        engine.startFallback(entry).catch((error: unknown) => {
          if (stopping || agent.generation !== null) return;
          showFailure(toFailure(error, 'engine-failed', 'start'));
          note('Nothing is served until a generation is pushed.');
        });
      },
      refused: (failure) => refused.reject(RootswapError.from(failure)),
    },
  );
  tellOf(agent);
  try {
    await Promise.race([stopped, refused.promise, connected.then(() => stopped)]);
  } finally {
    stopping = true;
    await agent.close();
  }
}

async function supervise(entry: string, args: string[], flags: Flags): Promise<void> {
  const stopped = stoppedOrOrphaned();
  const base = path.resolve(flags.base ?? '.');
  const { shutdownTimeoutMs = flags.drainTimeoutMs ?? defaultShutdownMs } = flags;
  const engine = await appEngine(base, args, { ...flags, shutdownTimeoutMs });
  // An agent that was dismissed, with a worker that is between restarts, has nothing else to keep the process.
  const alive = setInterval(() => {}, maxDelayMs);
  const run = hasOrchestrator(flags) ? runAsTarget : runAlone;
  await run(engine, entry, flags, stopped).finally(() => clearInterval(alive));
  reportCut(engine.cutRequests, shutdownTimeoutMs);
}

export function superviseCommand(): Command {
  const command = new Command('supervise')
    .summary('run an unchanged app in place of node, and take pushes')
    .description(
      'Run an unchanged app in place of node. With an orchestrator, each `push --app` starts a new process and ' +
        'hands it the ports. Until there is a generation, the entry on disk runs.',
    )
    .usage('[options] <entry> [-- args...]')
    .argument('<entry>', "the app's main file, such as bin/www or src/main.ts")
    .argument('[args...]', "the app's own arguments")
    .addOption(setting('-r, --registry <name>', 'the registry (default: the local one\'s, or "default")'))
    .addOption(setting('--name <name>', "the target's name (default: host and process id)"))
    .addOption(
      setting('--base <dir>', "the app's folder, with its entry, node_modules and .env (default: here)"),
    )
    .addOption(setting('--cache-dir <dir>', 'keep the last generation, to start on with no orchestrator'))
    .addOption(setting('--on-lease-lost <policy>', 'what to do when cut off').choices(['serve', 'hold']))
    .addOption(shutdownOption())
    .action(supervise);
  addAppOptions(command).addOption(
    new Option(
      '--drain-timeout-ms <ms>',
      'how long requests and WebSockets may keep an old process (default: 30000)',
    )
      .argParser(milliseconds)
      .helpGroup('App:'),
  );
  return addConnectionOptions(command);
}
