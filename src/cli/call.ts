import type { Command } from 'commander';
import type { CallOptions } from '../model/api.js';
import { clientCommand, type ConnectionFlags, withClient } from './shared/connect.js';
import { printJson, printValue } from './shared/output.js';
import { untilInterrupted } from './shared/pushing.js';
import { jsonArgument, milliseconds } from './shared/values.js';

export function callCommand(): Command {
  return clientCommand('call')
    .description('run an export on one target, and print its result as JSON')
    .argument('<module>', 'its path in the folder; the extension may be left out')
    .argument('<export>', 'the name of a function that it exports')
    .argument('[arguments...]', 'each is JSON, or else a string', jsonArgument)
    .option('--target <name>', 'the target to run it on (default: any)')
    .option('--timeout-ms <ms>', 'after this the outcome is unknown (default: 30000)', milliseconds)
    .action((module: string, name: string, args: unknown[], flags: ConnectionFlags & CallOptions) =>
      withClient(flags, async ({ client, registry }) => {
        const { target, timeoutMs, json } = flags;
        const result = await untilInterrupted(
          client,
          registry.call(module, name, args, { target, timeoutMs }),
        );
        (json ? printJson : printValue)(result);
      }),
    );
}
