import path from 'node:path';
import { Command } from 'commander';
import type { Agent } from '../agent/index.js';
import { deferred } from '../model/clock.js';
import { RootswapError } from '../model/errors.js';
import { checkName } from '../model/names.js';
import { invalidOption } from '../model/options.js';
import type { Orchestrator, OrchestratorOptions, Registry } from '../orchestrator/api/orchestrator.js';
import { report, reportAsJson } from './dev/report.js';
import { joinAsApp, sharedGlobs, withoutHistory } from './dev/whole-app.js';
import { addAppOptions, type AppFlags, appOptions } from './shared/app-options.js';
import { setting } from './shared/connect.js';
import { checkWatchable } from './shared/folder.js';
import {
  addHostOptions,
  describeLocal,
  earlierLocal,
  type HostFlags,
  orchestratorOptions,
  startOrchestrator,
} from './shared/hosting.js';
import { defaultDataDir, type Local, writeLocal } from './shared/local.js';
import { note, print, printJson, style } from './shared/output.js';
import { addFolderOptions, type FolderFlags, watchOptions } from './shared/pushing.js';
import { repeated, whole } from './shared/values.js';
import { stoppedOrOrphaned } from './shared/wrappers.js';

interface Flags extends HostFlags, FolderFlags, AppFlags {
  registry: string;
  minTargets: number;
  barrier?: boolean;
  resetState?: string[];
  restart?: boolean;
}

/** Prefers the last port, so that apps started elsewhere find their way back. */
async function start(options: OrchestratorOptions, earlier: Local | undefined): Promise<Orchestrator> {
  if (options.port !== undefined || options.socket !== undefined) return startOrchestrator(options);
  const port = earlier && URL.canParse(earlier.url) ? Number(new URL(earlier.url).port) : 0;
  return startOrchestrator({ ...options, port }).catch((error: unknown) => {
    if (port === 0 || !(error instanceof RootswapError) || error.code !== 'listen-failed') throw error;
    // A store in memory has no lock to keep a second `dev` out.
    if (options.store === 'memory' && earlier?.running) {
      const message = `Another \`dev\` or \`serve\` runs in this project, at ${earlier.url}. Stop it, or choose another --data-dir.`;
      throw invalidOption(message, 'start');
    }
    return startOrchestrator({ ...options, port: 0 });
  });
}

interface Supervision {
  env: NodeJS.ProcessEnv;
  stopped: Promise<NodeJS.Signals>;
  /** Set when a command that fails is to be started again, after this registry's next push. */
  restartOn: Registry | undefined;
}

/** Resolves to the exit code for `dev` itself. */
async function supervise(command: string[], { env, stopped, restartOn }: Supervision): Promise<number> {
  const { App } = await import('./dev/app.js');
  for (;;) {
    const app = new App(command, env);
    let end: NodeJS.Signals | number | undefined;
    try {
      end = await Promise.race([stopped, app.exited]);
    } finally {
      // A wrapper that has exited may have left the app itself running.
      await app.stop(end === 'SIGINT' && process.stdin.isTTY);
    }
    if (typeof end === 'string' || end === 0) return 0;
    note(
      style('red', `${command[0]} exited with code ${end}.`),
      restartOn ? ' The next save starts it again.' : '',
    );
    if (!restartOn) return end;
    const pushed = deferred();
    const off = restartOn.on('push', ({ failure }) => failure || pushed.resolve());
    if (await Promise.race([stopped, pushed.promise]).finally(off)) return 0;
  }
}

function checkFlags(flags: Flags, self: Command): void {
  if (flags.app !== undefined) return;
  const given = appOptions().find((option) => self.getOptionValueSource(option.attributeName()) === 'cli');
  if (given) throw invalidOption(`${given.long} needs --app.`, 'start');
}

/** `command` is the user's command, or with `--app` the app's arguments. */
async function dev(folder: string, command: string[], flags: Flags, self: Command): Promise<void> {
  checkFlags(flags, self);
  await checkWatchable(folder);
  const stopped = stoppedOrOrphaned();
  const { dataDir = defaultDataDir, minTargets, barrier, resetState, json } = flags;
  const name = checkName('--registry', flags.registry, 'start');
  const dir = path.resolve(folder);
  const earlier = earlierLocal(dataDir);
  const isApp = flags.app !== undefined;
  const options = isApp ? withoutHistory(orchestratorOptions(flags)) : orchestratorOptions(flags);
  const orchestrator = await start(options, earlier);
  let local: Local | undefined;
  let app: Agent | undefined;
  try {
    if (!orchestrator.leads) throw invalidOption('Another orchestrator leads this store.', 'start');
    local = { ...(await describeLocal(orchestrator, options, earlier)), registry: name, dir };
    writeLocal(dataDir, local);
    const { url, tokens } = local;
    const { inspectorUrl } = orchestrator;
    if (json) printJson({ type: 'listening', data: { url, inspectorUrl, registry: name, dir } });
    else {
      print('Orchestrator  ', url);
      if (inspectorUrl) print('Inspector     ', style('cyan', inspectorUrl));
      print('Watching      ', style('bold', folder));
    }

    const registry = orchestrator.registry(name);
    (json ? reportAsJson : report)(registry);
    // The app joins first, so that a version which does not start is refused, the first one too.
    if (isApp) app = await joinAsApp(local, command, flags);
    const pushOptions = { minTargets: Math.max(minTargets, Number(isApp)), barrier, resetState, by: 'dev' };
    const watched = watchOptions(flags);
    const exclude = [...(watched.exclude ?? []), ...sharedGlobs(dir, flags)];
    const watching = registry.watch(dir, { ...watched, exclude, ...pushOptions });
    if (await Promise.race([stopped, watching.then(() => false)])) return;
    if (isApp || command.length === 0) return void (await stopped);
    const env = {
      ROOTSWAP_URL: url,
      ROOTSWAP_TOKEN: tokens.agent,
      // `rootswap run` would prefer an inherited one.
      ROOTSWAP_TOKEN_FILE: undefined,
      ROOTSWAP_REGISTRY: name,
      ROOTSWAP_BASE: dir,
    };
    process.exitCode = await supervise(command, {
      env,
      stopped,
      restartOn: flags.restart ? registry : undefined,
    });
  } finally {
    try {
      await app?.close();
      // The directory may have been deleted meanwhile, and is not made again.
      if (local && earlierLocal(dataDir)) writeLocal(dataDir, { ...local, running: false });
    } finally {
      await orchestrator.close();
    }
  }
}

export function devCommand(): Command {
  const command = new Command('dev')
    .description('run an orchestrator and your app, and push a folder at each save')
    .usage('[options] <dir> [-- command...]\n       rootswap dev [options] <dir> --app <entry> [-- args...]')
    .argument('<dir>', 'the folder to watch')
    .argument('[command...]', "your app, whose connect() needs no options; with --app, the app's arguments")
    .addOption(setting('-r, --registry <name>', 'the registry').default('default'))
    .option('--restart', 'if the command fails, start it again at the next save instead of ending')
    // With 1, a starting app would first run the code left from the last time.
    .option('--min-targets <count>', 'hold each push until this many targets are there', whole, 0)
    .option('--barrier', 'make every push a barrier')
    .option('--reset-state <key>', 'make this state() afresh at each push (repeatable)', repeated)
    .option('--json', 'print events as JSON lines');
  return addHostOptions(addAppOptions(addFolderOptions(command)), 'the last one, or a free one').action(dev);
}
