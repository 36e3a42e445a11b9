import { once } from 'node:events';
import { createInterface } from 'node:readline';
import type { Command } from 'commander';
import * as z from '../model/zod.js';
import { deferred } from '../model/clock.js';
import { RootswapError, toFailure } from '../model/errors.js';
import type { Entry } from '../feed/types.js';
import type { FilesSource } from '../model/files.js';
import { invalidOption } from '../model/options.js';
import { clientCommand, type ConnectionFlags, type Session, withClient } from './shared/connect.js';
import { exitCodeOf, onStop } from './shared/exit.js';
import { printJson } from './shared/output.js';

/** Beyond this much unread output the feed is left, and taken up again with a sync. */
const maxUnreadBytes = 8 * 1024 * 1024;

const number = z.optional(z.int());
/** The client checks these, and names what is wrong. */
const options = z.optional(z.looseObject({}));

const command =
  <Shape extends z.core.$ZodLooseShape>(
    shape: Shape,
    run: (session: Session, fields: z.infer<z.ZodMiniObject<Shape, z.core.$strict>>) => unknown,
  ) =>
  (session: Session, name: string, fields: object): unknown => {
    const checked = z.strictObject(shape).safeParse(fields);
    if (checked.success) return run(session, checked.data);
    const issue = checked.error.issues[0]!;
    const what =
      issue.code === 'unrecognized_keys'
        ? `has no field ${JSON.stringify(issue.keys[0])}`
        : `needs ${JSON.stringify(issue.path[0])} to be of type ${'expected' in issue ? issue.expected : 'int'}`;
    throw invalidOption(`The command ${name} ${what}.`, 'begin');
  };

const commands = {
  status: command({}, ({ registry }) => registry.status()),
  history: command({ limit: number }, ({ registry }, { limit }) => registry.history({ limit })),
  push: command(
    { dir: z.optional(z.string()), files: z.optional(z.unknown()), patch: z.optional(z.unknown()), options },
    ({ registry }, { options, ...source }) => {
      if (Object.keys(source).length !== 1)
        throw invalidOption('The command push needs one of "dir", "files" and "patch".', 'begin');
      return registry.push(source.dir ?? (source as FilesSource), options);
    },
  ),
  rollback: command({ generation: number, options }, ({ registry }, it) =>
    registry.rollback(it.generation, it.options),
  ),
  call: command(
    { module: z.string(), export: z.string(), args: z.optional(z.array(z.unknown())), options },
    ({ registry }, it) => registry.call(it.module, it.export, it.args, it.options),
  ),
  abort: command({ options }, ({ registry }, it) => registry.abort(it.options)),
  evict: command({ target: z.string() }, ({ registry }, { target }) => registry.evict(target)),
  adopt: command({ target: z.string() }, ({ registry }, { target }) => registry.adopt(target)),
  'canary.set': command({ share: z.number() }, ({ registry }, { share }) => registry.canary.set(share)),
  'canary.promote': command({}, ({ registry }) => registry.canary.promote()),
  'canary.abort': command({}, ({ registry }) => registry.canary.abort()),
  quit: command({}, () => null),
};

const envelope = z.looseObject({ id: z.optional(z.unknown()), command: z.string() });

function readLine(line: string): z.infer<typeof envelope> {
  try {
    return envelope.parse(JSON.parse(line));
  } catch {
    // The parser's own message quotes the line, which may hold a call's arguments.
    throw invalidOption('A command is one line of JSON, such as {"id":1,"command":"status"}.', 'begin');
  }
}

/** Carries out one line, and resolves to whether it was `quit`. */
async function obey(session: Session, line: string): Promise<boolean> {
  let id: unknown = null;
  try {
    const { id: given = null, command: name, ...fields } = readLine(line);
    id = given;
    if (!Object.hasOwn(commands, name)) {
      throw invalidOption(
        `There is no such command. There are: ${Object.keys(commands).join(', ')}.`,
        'begin',
      );
    }
    const result = await commands[name as keyof typeof commands](session, name, fields);
    printJson({ type: 'rootswap.result', id, result: result ?? null });
    return name === 'quit';
  } catch (thrown) {
    const error = toFailure(thrown, 'internal', 'begin');
    printJson({ type: 'rootswap.error', id, error });
    process.exitCode ??= exitCodeOf(error);
    return false;
  }
}

async function follow({ client, registry }: Session, stop: AbortSignal, started: () => void): Promise<void> {
  while (!stop.aborted) {
    const behind = new AbortController();
    let syncs = 0;
    const onEvent = (batch: unknown): void => {
      if (behind.signal.aborted) return;
      for (const entry of batch as Entry[]) {
        if (entry.type === 'rootswap.sync') syncs++;
        printJson(entry);
      }
      started();
      if (process.stdout.writableLength > maxUnreadBytes) behind.abort();
    };
    const signal = AbortSignal.any([stop, behind.signal]);
    try {
      await client.request('feed', { registry: registry.name, events: true }, { onEvent, signal });
    } catch (error) {
      // A request's patience starts at its first loss. One that came back since deserves it anew.
      const lost =
        error instanceof RootswapError && ['unreachable', 'not-leader', 'closed'].includes(error.code);
      if (!stop.aborted && !(lost && syncs > 1)) throw error;
    }
    if (process.stdout.writableNeedDrain)
      await once(process.stdout, 'drain', { signal: stop }).catch(() => {});
  }
}

async function attach(session: Session): Promise<void> {
  const stop = new AbortController();
  const started = deferred();
  const interrupted = deferred();
  const forget = onStop(() => interrupted.resolve());
  process.stdout.once('error', () => interrupted.resolve());
  const following = follow(session, stop.signal, started.resolve);

  // Commands wait for the sync, so that none of their events is missed.
  void started.promise.then(async () => {
    for await (const line of createInterface({ input: process.stdin, signal: stop.signal })) {
      if (line.trim() !== '' && (await obey(session, line.trim()))) return stop.abort();
    }
  });
  try {
    await Promise.race([following, interrupted.promise]);
  } finally {
    stop.abort();
    forget();
    process.stdin.destroy();
  }
}

export function attachCommand(): Command {
  return clientCommand('attach')
    .description("stream the inspector's events as JSON Lines, and take commands the same way")
    .addHelpText(
      'after',
      `\nCommands, one to a line of standard input: ${Object.keys(commands).join(', ')}.\n` +
        'For example: {"id":1,"command":"rollback","generation":3}',
    )
    .action((flags: ConnectionFlags) => withClient(flags, attach));
}
