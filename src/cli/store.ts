import { Command } from 'commander';
import type { TransferSummary } from '../store/index.js';
import { setting } from './shared/connect.js';
import { findDataDir } from './shared/local.js';
import { note, print, printJson, style } from './shared/output.js';
import { type StoreFlags, storeOptions } from './shared/store-options.js';
import { count } from './shared/words.js';

function contents({ generations, artifacts, tokens, registries }: TransferSummary): string {
  const where = registries === 1 ? '1 registry' : `${registries} registries`;
  return `${where}, ${count(generations, 'generation')}, ${count(artifacts, 'artifact')} and ${count(tokens, 'token')}`;
}

function transfer(name: 'export' | 'import', show: (file: string, contents: string) => void): Command {
  const command = new Command(name)
    .argument('<file>', 'the backup')
    .option('--json', 'print the result as JSON')
    .addOption(setting('--data-dir <dir>', 'the data directory (default: the nearest .rootswap)'));
  for (const option of storeOptions()) command.addOption(option);
  return command.action(async (file: string, flags: StoreFlags & { json?: boolean }) => {
    const { dataDir = findDataDir(), store, schema, storeTimeoutMs: timeoutMs } = flags;
    const stores = await import('../store/index.js');
    const summary = await stores[`${name}Store`](file, { dataDir, store, schema, timeoutMs });
    if (flags.json) printJson(summary);
    else show(file, contents(summary));
  });
}

export function storeCommand(): Command {
  const exporting = transfer('export', (file, what) => {
    print(`Exported ${what} to ${file}.`);
    note(style('dim', "It holds the store's signing key: keep it as you would a private key."));
  });
  const importing = transfer('import', (file, what) => print(`Imported ${what} from ${file}.`));
  return new Command('store')
    .description('back up a store, or move it')
    .addCommand(exporting.description('write a snapshot of a store, also while an orchestrator runs on it'))
    .addCommand(importing.description('fill an empty store from an export'));
}
