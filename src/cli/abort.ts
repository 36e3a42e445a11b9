import type { Command } from 'commander';
import type { AbortOptions } from '../model/api.js';
import { clientCommand, type ConnectionFlags, withClient } from './shared/connect.js';
import { print, printJson } from './shared/output.js';
import { whole } from './shared/values.js';
import { count } from './shared/words.js';

export function abortCommand(): Command {
  return clientCommand('abort')
    .description('ask the operations that keep old code alive to stop, through their signal')
    .option('--generation <number>', 'only those on this generation (default: every draining one)', whole)
    .option('--target <name>', 'only those on this target')
    .option('--pin <id>', 'only this one, as status shows it; needs --target', whole)
    .action((flags: ConnectionFlags & AbortOptions) =>
      withClient(flags, async ({ registry }) => {
        const { generation, target, pin } = flags;
        const asked = await registry.abort({ generation, target, pin });
        if (flags.json) printJson({ asked });
        else print(`Asked ${count(asked, 'operation')} to stop.`);
      }),
    );
}
