// shared/ holds what several subcommands need: flags, connecting, printing and exit codes.
import { createRequire } from 'node:module';
import { Command, CommanderError } from 'commander';
import { RootswapError, toFailure } from '../../model/errors.js';
import { holdsToken } from '../../protocol/token.js';
import { exitCodeOf, exitCodes } from './exit.js';
import { escapeControls, note, printJson, showFailure, style } from './output.js';

/** Commander repeats what was typed, which may be a token or a database's URL in the wrong place. */
const masked = (text: string): string =>
  text
    .replace(/\S+/g, (word) => (holdsToken(word) ? '<a token>' : word))
    .replace(/(postgres(?:ql)?:\/\/).*/gi, '$1…');

function configure(command: Command): void {
  command
    .exitOverride()
    .configureOutput({ outputError: (text, write) => write(escapeControls(masked(text))) });
  command.commands.forEach(configure);
}

/** The command, with no subcommand yet. */
export function newProgram(): Command {
  const { version, description } = createRequire(import.meta.url)('rootswap/package.json') as {
    version: string;
    description: string;
  };
  return new Command('rootswap').description(description).version(version);
}

/** Runs the command line. Whatever an action throws is shown, and sets the exit code. */
export async function execute(program: Command): Promise<void> {
  for (const [name, value] of Object.entries(process.env)) {
    // An empty one is refused: replicas whose secret is missing would each lead a SQLite store of their own.
    if (name === 'ROOTSWAP_STORE' && value === '') continue;
    // Templates leave variables empty, and Kubernetes sets ROOTSWAP_PORT=tcp://… for a Service of that name.
    if (name.startsWith('ROOTSWAP_') && (value === '' || value?.startsWith('tcp://')))
      delete process.env[name];
  }
  for (const stream of [process.stdout, process.stderr]) {
    // A reader that has had enough, such as `head`, must not end a push or an orchestrator.
    stream.on('error', (error: NodeJS.ErrnoException) => {
      if (error.code !== 'EPIPE' && error.code !== 'EIO') throw error;
    });
  }
  configure(program);
  const end = process.argv.indexOf('--');
  const json = process.argv.slice(2, end < 0 ? undefined : end).includes('--json');
  try {
    await program.parseAsync();
  } catch (error) {
    if (error instanceof CommanderError) {
      process.exitCode = error.exitCode === 0 ? exitCodes.done : exitCodes.usage;
      const message = masked(error.message);
      if (json && error.exitCode !== 0)
        printJson({ error: { code: 'invalid-option', phase: 'start', message } });
      return;
    }
    const failure = toFailure(error, 'internal', 'start');
    process.exitCode = exitCodeOf(failure);
    if (json) printJson({ error: failure });
    else showFailure(failure);
    if (!(error instanceof RootswapError) && error instanceof Error) note(style('dim', error.stack ?? ''));
  }
}
