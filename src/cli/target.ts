import { Command } from 'commander';
import { clientCommand, type ConnectionFlags, withClient } from './shared/connect.js';
import { print, printJson } from './shared/output.js';

export function targetCommand(): Command {
  const adopt = clientCommand('adopt')
    .description("take in a target that is ahead of the store; it moves to the store's active code")
    .argument('<target>', 'its name')
    .action((target: string, flags: ConnectionFlags) =>
      withClient(flags, async ({ registry }) => {
        const generation = await registry.adopt(target);
        if (flags.json) printJson({ target, generation });
        else if (generation === null) print(`Adopted ${target}. It takes the next push.`);
        else print(`Adopted ${target}. It catches up to generation ${generation}.`);
      }),
    );
  const evict = clientCommand('evict')
    .description("end a target's membership; if it is running, it keeps serving and takes no more code")
    .argument('<target>', 'its name')
    .action((target: string, flags: ConnectionFlags) =>
      withClient(flags, async ({ registry }) => {
        await registry.evict(target);
        if (flags.json) printJson({ target });
        else print(`Evicted ${target}. Status lists it until its lease and the drain time-out have passed.`);
      }),
    );
  return new Command('target').description('adopt or evict a target').addCommand(adopt).addCommand(evict);
}
