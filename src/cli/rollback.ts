import type { Command } from 'commander';
import { clientCommand, withClient } from './shared/connect.js';
import { addPushOptions, type PushFlags, pushOptions, showOutcome } from './shared/pushing.js';
import { whole } from './shared/values.js';

export function rollbackCommand(): Command {
  const command = clientCommand('rollback')
    .description('push an earlier generation again, under a new number')
    .argument('[generation]', 'a retained generation (default: undo the last push)', whole)
    .option(
      '--force',
      'end a push that has not committed, skip the queue, and leave refusing targets behind',
    );
  return addPushOptions(command, 0).action(
    (generation: number | undefined, flags: PushFlags & { force?: boolean }) =>
      withClient(flags, (session) => {
        const options = { ...pushOptions(flags), force: flags.force };
        return showOutcome(
          (key) => session.registry.rollback(generation, { ...options, key }),
          session,
          flags,
        );
      }),
  );
}
