import fs from 'node:fs';
import path from 'node:path';
import { Command, Option } from 'commander';
import type { Client } from '../client/index.js';
import type { Role, TokenInfo } from '../model/api.js';
import { RootswapError } from '../model/errors.js';
import { parseToken, roles } from '../protocol/token.js';
import { addConnectionOptions, type ConnectionFlags, withClient } from './shared/connect.js';
import { findDataDir } from './shared/local.js';
import { note, print, printJson, printTable, style, type Text } from './shared/output.js';
import { type StoreFlags, storeOptions } from './shared/store-options.js';
import { period, repeated } from './shared/values.js';
import { instant } from './shared/words.js';

type Flags = Omit<ConnectionFlags, 'registry'> & StoreFlags;
type CreateFlags = Flags & { role: Role; name?: string; registry?: string[]; expiresIn?: number };
type Tokens = Pick<Client, 'createToken' | 'listTokens' | 'revokeToken'>;

/** Asks the orchestrator. Where none is named and none runs, it opens the store itself, as for a first token. */
async function withTokens<T>(flags: Flags, work: (tokens: Tokens) => Promise<T>, mayMakeStore = false) {
  const { store, schema, storeTimeoutMs, dataDir = findDataDir() } = flags;
  const inDirectory = store === undefined || store === 'sqlite';
  let connected = false;
  try {
    return await withClient(
      { ...flags, registry: undefined },
      ({ client }) => ((connected = true), work(client)),
    );
  } catch (error) {
    const noneRuns =
      !connected && !flags.url && error instanceof RootswapError && error.code === 'unreachable';
    const hasStore = store !== 'memory' && (!inDirectory || mayMakeStore || fs.existsSync(dataDir));
    if (!noneRuns || !hasStore) throw error;
  }
  const { createOrchestrator } = await import('../orchestrator.js');
  const orchestrator = await createOrchestrator({ dataDir, store, schema, storeTimeoutMs });
  try {
    if (!orchestrator.leads) {
      const message =
        'An orchestrator leads this store. Run this beside it, or name it with --url and --token.';
      throw new RootswapError('not-leader', 'connect', message);
    }
    const where = inDirectory ? path.resolve(dataDir) : 'PostgreSQL';
    note(style('dim', `No orchestrator is running, so this uses the store in ${where}.`));
    return await work(orchestrator);
  } finally {
    await orchestrator.close();
  }
}

function subcommand(name: string): Command {
  const command = addConnectionOptions(new Command(name).option('--json', 'print the result as JSON'));
  for (const option of storeOptions()) command.addOption(option.helpGroup('When no orchestrator runs:'));
  return command;
}

function row({ id, name, role, registries, createdAt, expiresAt }: TokenInfo): Text[] {
  const expires = expiresAt === null ? 'never' : instant(expiresAt);
  return [id, name, role, registries?.join(', ') ?? 'all', instant(createdAt), expires];
}

export function tokenCommand(): Command {
  const create = subcommand('create')
    .description('make a token and print it; it cannot be shown again')
    .addOption(new Option('--role <role>', 'what it may do').choices(roles).makeOptionMandatory())
    .option('--name <name>', 'shown in history as who pushed')
    .option('-r, --registry <name>', 'limit it to this registry (repeatable; default: all)', repeated)
    .option('--expires-in <time>', 'such as 12h or 30d (default: never)', period)
    .action(async ({ role, name, registry, expiresIn, ...flags }: CreateFlags) => {
      const options = { role, name, registries: registry, expiresInMs: expiresIn };
      const token = await withTokens(flags, (tokens) => tokens.createToken(options), true);
      if (flags.json) printJson({ id: parseToken(token).id, token });
      else print(token);
    });
  const list = subcommand('list')
    .description('list the tokens that have not expired')
    .action(async (flags: Flags) => {
      const all = await withTokens(flags, (tokens) => tokens.listTokens());
      if (flags.json) printJson(all);
      else printTable(['id', 'name', 'role', 'registries', 'created', 'expires'], all.map(row));
    });
  const revoke = subcommand('revoke')
    .description('revoke a token and end its connections')
    .argument('<token>', 'its id or its name')
    .action(async (which: string, flags: Flags) => {
      const revoked = await withTokens(flags, (tokens) => tokens.revokeToken(which));
      if (flags.json) printJson(revoked);
      else print(`Revoked ${revoked.name} (${revoked.role}, ${revoked.id}).`);
    });
  const command = new Command('token').description('create, list or revoke tokens');
  return command.addCommand(create).addCommand(list).addCommand(revoke);
}
