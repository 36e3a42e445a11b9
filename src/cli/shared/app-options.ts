// What `supervise` and `dev --app` have in common: how the app's processes are run.
import { type Command, Option } from 'commander';
import type { ProcessEngineOptions } from '../../engines/process/index.js';
import { messageOf } from '../../model/errors.js';
import { invalidOption } from '../../model/options.js';
import { setting } from './connect.js';
import { kebab, toggle } from './hosting.js';
import { milliseconds, repeated, whole } from './values.js';

/** The engine's options that have a flag of the same name. */
const named = [
  'instances',
  'ready',
  'readyAfterMs',
  'minUptimeMs',
  'shared',
  'install',
  'workDir',
  'inspect',
  'canaryKey',
  'startTimeoutMs',
  'drainTimeoutMs',
  'stopTimeoutMs',
  'shutdownTimeoutMs',
] as const;

export interface AppFlags extends Pick<ProcessEngineOptions, (typeof named)[number]> {
  nodeArg?: string[];
}

/** `--drain-timeout-ms` is left to the caller, because `dev` has one already. */
export const appOptions = (): Option[] => [
  setting('--instances <count>', 'processes for each generation (default: 1)').argParser(whole),
  setting('--ready <path>', 'a new process must answer this path with 2xx before it takes over'),
  setting('--ready-after-ms <ms>', 'how long an app with no port must stay up (default: 1000)').argParser(
    milliseconds,
  ),
  setting('--min-uptime-ms <ms>', 'how long a server must stay up after it listens (default: 20)').argParser(
    milliseconds,
  ),
  new Option('--shared <path>', 'a file or directory that all generations share (repeatable)').argParser(
    repeated,
  ),
  toggle('install', 'install the packages of a lockfile that has changed'),
  setting('--work-dir <dir>', "where the generations' directories are written"),
  setting(
    '--canary-key <key>',
    'keeps a session on one side of a canary: address, cookie:NAME or header:NAME',
  ),
  new Option('--inspect [[host:]port]', 'let a debugger attach to the app'),
  new Option(
    '--node-arg <flag>',
    "a flag for the app's Node, as --node-arg=--trace-warnings (repeatable)",
  ).argParser(repeated),
  setting('--start-timeout-ms <ms>', 'how long a start outside a push may take (default: 60000)').argParser(
    milliseconds,
  ),
  setting(
    '--stop-timeout-ms <ms>',
    'how long an old process has from SIGTERM to SIGKILL (default: 10000)',
  ).argParser(milliseconds),
];

/** Commander would take the entry in `supervise --inspect bin/www` for the flag's optional value. */
function spellOut(word: string, next = ''): string {
  if (word === '--inspect' && !/(^|:)\d+$/.test(next)) return '--inspect=9229';
  if (word === '--install' && !/^(yes|no|true|false|on|off|1|0)$/i.test(next)) return '--install=yes';
  return word;
}

export function addAppOptions(command: Command): Command {
  const parse = command.parseOptions.bind(command);
  command.parseOptions = (words) => {
    const end = words.includes('--') ? words.indexOf('--') : words.length;
    return parse(words.map((word, at) => (at < end ? spellOut(word, words[at + 1]) : word)));
  };
  for (const option of appOptions()) command.addOption(option.helpGroup('App:'));
  return command;
}

export async function appEngine(base: string, args: string[], flags: AppFlags & { startAhead?: boolean }) {
  const { processEngine } = await import('../../engines/process/index.js');
  const options = Object.fromEntries(named.map((name) => [name, flags[name]]));
  try {
    return processEngine({ ...options, base, args, nodeArgs: flags.nodeArg, startAhead: flags.startAhead });
  } catch (error) {
    // The engine's messages begin with its option, and the user here typed a flag.
    const name = named.find((option) => messageOf(error).startsWith(`${option} `));
    throw name ? invalidOption(messageOf(error).replace(name, `--${kebab(name)}`), 'start') : error;
  }
}
