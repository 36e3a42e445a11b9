import { type Command, Option } from 'commander';
import { RootswapError, toFailure } from '../model/errors.js';
import type { Bundle } from '../model/manifest.js';
import type { PushPreview } from '../model/api.js';
import { invalidOption } from '../model/options.js';
import { checkPushValues } from '../model/registry-options.js';
import { addCanaryOptions, type CanaryFlags, canaryOptions } from './shared/canary-options.js';
import { clientCommand, type Session, setting, withClient } from './shared/connect.js';
import { exitCodeOf, stopRequested } from './shared/exit.js';
import { cacheBuilds, checkWatchable, sourceOf } from './shared/folder.js';
import { note, print, printJson, showFailure, style, warn } from './shared/output.js';
import {
  addFolderOptions,
  addPushOptions,
  buildOptions,
  type FolderFlags,
  type PushFlags,
  pushOptions,
  showOutcome,
  showResult,
  watchOptions,
} from './shared/pushing.js';
import { showRefusal, TrialView, trialGoesOn, viewFor } from './shared/trial-view.js';
import { count, some } from './shared/words.js';

type Flags = PushFlags &
  FolderFlags &
  CanaryFlags & { dryRun?: boolean; watch?: boolean; buildCache?: string | false };

function showPreview({ generation, unchanged, changes, targets }: PushPreview): void {
  if (unchanged) return print(`generation ${generation} has this code already; a push would do nothing`);
  for (const name of changes.added) print(style('green', `+ ${name}`));
  for (const name of changes.changed) print(style('yellow', `~ ${name}`));
  for (const name of changes.removed) print(style('red', `- ${name}`));
  const where =
    targets.length > 0 ? `${count(targets.length, 'target')}: ${some(targets)}` : 'no target so far';
  print(`A push would make generation ${generation}, on ${where}. Nothing was changed.`);
}

async function watch(dir: string, flags: Flags, { registry }: Session): Promise<void> {
  await checkWatchable(dir);
  const stopped = stopRequested();
  const trial = new TrialView(viewFor(flags));
  await registry.watch(dir, {
    ...pushOptions(flags, trial),
    canary: canaryOptions(flags),
    ...watchOptions(flags),
    onPush: (result) => showResult(result, flags.json),
    onWarning: ({ message }) => warn(message),
    onError(error) {
      trial.stop();
      const failure = toFailure(error, 'internal', 'begin');
      if (flags.json) printJson({ error: failure });
      else showFailure(failure, 'refused');
    },
  });
  if (!flags.json) note(style('dim', `Watching ${dir}. Ctrl-C ends it.`));
  await stopped;
  trial.stop();
  if (flags.canary !== undefined && !flags.json) note(trialGoesOn(flags));
}

async function pushWithTrial(source: string | Bundle, flags: Flags, session: Session): Promise<void> {
  const { registry } = session;
  const { json } = flags;
  let { key } = flags;
  const trial = new TrialView(viewFor(flags));
  const options = { ...pushOptions(flags, trial), ...buildOptions(flags), canary: canaryOptions(flags) };
  try {
    const send = (given: string) => {
      key = given;
      return registry.push(source, { ...options, key }).finally(() => trial.stop());
    };
    await showOutcome(send, session, flags);
  } catch (error) {
    if (!(error instanceof RootswapError)) throw error;
    const failure = error.toJSON();
    if (failure.code === 'outcome-unknown') {
      const message = `Stopped following the push with the key ${key}. ${trialGoesOn(flags)}`;
      throw trial.began ? RootswapError.from({ ...failure, message }) : error;
    }
    if (!trial.began && !failure.code.startsWith('canary-')) throw error;
    // The refusal stands even if its record cannot be read.
    const { canary } = (await registry.history().catch(() => [])).find((it) => it.key === key) ?? {};
    process.exitCode = exitCodeOf(failure);
    if (json) printJson({ error: failure, canary });
    else showRefusal(failure, canary);
  }
}

async function push(dir: string, flags: Flags, session: Session): Promise<void> {
  const { registry } = session;
  const source = await sourceOf(dir, flags);
  if (flags.buildCache !== false) await cacheBuilds(flags.buildCache);
  if (flags.canary !== undefined && !flags.dryRun) return pushWithTrial(source, flags, session);
  const options = { ...pushOptions(flags), ...buildOptions(flags), canary: canaryOptions(flags) };
  if (!flags.dryRun) return showOutcome((key) => registry.push(source, { ...options, key }), session, flags);
  (flags.json ? printJson : showPreview)(await registry.preview(source, options));
}

export function pushCommand(): Command {
  const command = clientCommand('push')
    .description('build a folder and make it the next generation, on every target or on none')
    .argument('<dir>', 'the folder')
    .option('--dry-run', 'show what would change, and change nothing')
    .addOption(
      setting('--build-cache <dir>', "where to keep compiled modules (default: in the user's cache)"),
    )
    .option('--no-build-cache', 'compile every module, and keep nothing')
    .addOption(new Option('--watch', 'push again after each change').conflicts(['dryRun', 'key']));
  addCanaryOptions(addFolderOptions(addPushOptions(command, 1)));
  return command.action((dir: string, flags: Flags) => {
    checkPushValues({ barrier: flags.barrier, canary: canaryOptions(flags) });
    if (!flags.watch && (flags.settleMs ?? flags.pollMs) !== undefined) {
      throw invalidOption('--settle-ms and --poll-ms need --watch.', 'begin');
    }
    return withClient(flags, (session) => (flags.watch ? watch : push)(dir, flags, session));
  });
}
