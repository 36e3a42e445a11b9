import { type Command, Option } from 'commander';
import { toFailure } from '../model/errors.js';
import type { PushPreview } from '../model/api.js';
import { invalidOption } from '../model/options.js';
import { clientCommand, type Session, withClient } from './shared/connect.js';
import { stopRequested } from './shared/exit.js';
import { checkWatchable, sourceOf } from './shared/folder.js';
import { note, print, printJson, showFailure, style, warn } from './shared/output.js';
import {
  addFolderOptions,
  addPushOptions,
  buildOptions,
  type FolderFlags,
  type PushFlags,
  pushOptions,
  showResult,
  untilInterrupted,
  watchOptions,
} from './shared/pushing.js';
import { count, some } from './shared/words.js';

type Flags = PushFlags & FolderFlags & { dryRun?: boolean; watch?: boolean };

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
  await registry.watch(dir, {
    ...pushOptions(flags),
    ...watchOptions(flags),
    onPush: (result) => showResult(result, flags.json),
    onWarning: ({ message }) => warn(message),
    onError(error) {
      const failure = toFailure(error, 'internal', 'begin');
      if (flags.json) printJson({ error: failure });
      else showFailure(failure, 'refused');
    },
  });
  if (!flags.json) note(style('dim', `Watching ${dir}. Ctrl-C ends it.`));
  await stopped;
}

async function push(dir: string, flags: Flags, { client, registry }: Session): Promise<void> {
  const options = { ...pushOptions(flags), ...buildOptions(flags) };
  const source = await sourceOf(dir, flags);
  if (!flags.dryRun)
    return showResult(await untilInterrupted(client, registry.push(source, options)), flags.json);
  (flags.json ? printJson : showPreview)(await registry.preview(source, options));
}

export function pushCommand(): Command {
  const command = clientCommand('push')
    .description('build a folder and make it the next generation, on every target or on none')
    .argument('<dir>', 'the folder')
    .option('--dry-run', 'show what would change, and change nothing')
    .addOption(new Option('--watch', 'push again after each change').conflicts(['dryRun', 'key']));
  return addFolderOptions(addPushOptions(command, 1)).action((dir: string, flags: Flags) => {
    if (!flags.watch && (flags.settleMs ?? flags.pollMs) !== undefined) {
      throw invalidOption('--settle-ms and --poll-ms need --watch.', 'begin');
    }
    return withClient(flags, (session) => (flags.watch ? watch : push)(dir, flags, session));
  });
}
