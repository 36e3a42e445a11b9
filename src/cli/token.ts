import fs from 'node:fs';
import path from 'node:path';
import { Command, Option } from 'commander';
import type { Client } from '../client/index.js';
import type { Role, TokenInfo } from '../model/api.js';
import { RootswapError } from '../model/errors.js';
import { invalidOption } from '../model/options.js';
import { parseToken, roles } from '../protocol/token.js';
import { locate } from '../store/location.js';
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
  const location = flags.url ? undefined : locate({ store, dataDir });
  let namedId: string | undefined;
  if (location?.kind === 'postgres') {
    const { storeIdAt } = await import('../store/open.js');
    namedId = await storeIdAt(location.url, { schema, timeoutMs: storeTimeoutMs });
    if (namedId === undefined && !mayMakeStore) {
      throw invalidOption('That database holds no store. Check --store and --schema.', 'store');
    }
  }
  let connected = false;
  try {
    const answer = await withClient({ ...flags, registry: undefined }, async ({ client }) => {
      // The project's own orchestrator may run on another store than the one that was named.
      if (location?.kind === 'postgres' && client.storeId !== namedId) return undefined;
      connected = true;
      return { value: await work(client) };
    });
    if (answer) return answer.value;
  } catch (error) {
    const noneRuns =
      !connected && !flags.url && error instanceof RootswapError && error.code === 'unreachable';
    const hasStore = store !== 'memory' && (!inDirectory || mayMakeStore || fs.existsSync(dataDir));
    if (!noneRuns || !hasStore) throw error;
  }
  const { createOrchestrator } = await import('../orchestrator/api/orchestrator.js');
  const orchestrator = await createOrchestrator({ dataDir, store, schema, storeTimeoutMs });
  try {
    if (!orchestrator.leads) {
      const message =
        'An orchestrator leads this store. Run this beside it, or name it with --url and --token.';
      throw new RootswapError('not-leader', 'connect', message);
    }
    const where = inDirectory ? path.resolve(dataDir) : 'PostgreSQL';
    note(style('dim', `No orchestrator is running on the store in ${where}, so this opens it.`));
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
