import { type Artifact, copyArtifact } from '../model/artifact.js';
import type { Digest } from '../model/digest.js';
import { messageOf, RootswapError } from '../model/errors.js';
import { diffManifests, type Manifest, type ManifestChange } from '../model/manifest.js';
import { compareNames } from '../model/names.js';
import type { PushRecord } from '../model/push.js';
import { damagedArchive, readArchive, writeArchive } from './archive.js';
import { Damage } from './generations.js';
import { checkNotUrl, invalidOption, locate, type StoreOptions } from './location.js';
import { openDatabase, orClose } from './open.js';
import { type Database, query, type Run, type Steps } from './sql/database.js';
import { readFormat, readIdentity } from './sql/format.js';
import { findRecords, readHistory, readRecordIds, readRegistries, readRegistry } from './sql/read.js';
import { pack } from './sql/text.js';
import { applyWrite } from './sql/write.js';
import type { GenerationRecord, RecordKind, Write } from './store.js';

/** What was exported or imported. */
export interface TransferSummary {
  storeId: string;
  epoch: number;
  registries: number;
  generations: number;
  artifacts: number;
  /** Lines of history. */
  pushes: number;
  tokens: number;
}

/** An export lists writes, not rows, so it outlives changes to the tables. Items follow their registry's. */
type Item =
  | { type: 'store'; storeId: string; keySeed: string; epoch: number }
  | { type: 'registry'; name: string; reserved: number }
  | { type: 'artifact'; base64: string }
  | { type: 'generation'; record: GenerationRecord; change: ManifestChange }
  | { type: 'push'; record: PushRecord }
  | { type: 'record'; kind: RecordKind; id: string; value: unknown };

/** How many records of each kind an export holds in memory at a time. */
const pageSizes: Record<RecordKind, number> = {
  token: 64,
  member: 64,
  order: 8,
  'order-head': 64,
  'order-checkpoint': 8,
  'order-receipt': 8,
};

/**
 * Writes one consistent snapshot of a store to `file`, also while an orchestrator runs on it. The file holds
 * the store's signing key: keep it as you would a private key.
 *
 * @example
 * await exportStore('backup.rootswap', { dataDir: '.rootswap' });
 */
export async function exportStore(file: string, options: StoreOptions = {}): Promise<TransferSummary> {
  checkNotUrl('The backup', file);
  const summary = emptySummary();
  await withDatabase('read', options, (database) =>
    database.session('read', async (run) => {
      // Every format so far has the same tables, so an older store is exported as it is.
      const format = await run(readFormat(database.dialect, database.where));
      if (format === 0) throw invalidOption(`The store ${database.where} does not exist.`);
      await writeArchive<Item, void>(file, format, async (emit) => {
        for await (const item of itemsOf(run)) await emit(count(summary, item));
      });
    }),
  );
  return summary;
}

/**
 * Fills an empty store from an export, wholly or not at all. It takes over the exported store's identity, so
 * its tokens and its agents' caches stay good.
 *
 * @example
 * await importStore('backup.rootswap', { store: 'postgres://rootswap@db/shop' });
 */
export async function importStore(file: string, options: StoreOptions = {}): Promise<TransferSummary> {
  checkNotUrl('The backup', file);
  // Read through once first, so that damage is named as such and leaves no new store behind.
  for await (const line of readArchive(file)) void line;
  const summary = emptySummary();
  await withDatabase('write', options, (database) =>
    database.session('write', async (run) => {
      await run(checkEmpty(database));
      const restore = restorer();
      try {
        for await (const line of readArchive(file)) {
          await run(restore(count(summary, JSON.parse(line.toString()) as Item)));
        }
        if (summary.storeId === '') throw new Damage('it has no identity');
        for (const registry of await run(readRegistries())) await run(readRegistry(registry));
      } catch (error) {
        const malformed = [Damage, SyntaxError, TypeError].some((kind) => error instanceof kind);
        const lacking = error instanceof RootswapError && error.code === 'invalid-bundle';
        throw malformed || lacking ? damagedArchive(file, messageOf(error).replace(/\.$/, '')) : error;
      }
    }),
  );
  return summary;
}

async function withDatabase(
  access: 'read' | 'write',
  options: StoreOptions,
  work: (database: Database) => Promise<void>,
): Promise<void> {
  const location = locate(options);
  if (location.kind === 'memory') throw invalidOption('A store in memory cannot be exported or imported.');
  const database = await openDatabase(location, access, options);
  await orClose(database, work);
  await database.close();
}

async function* itemsOf(run: Run): AsyncGenerator<Item> {
  const { storeId, keySeed } = await run(readIdentity());
  const [row] = await run(query<{ epoch: number }>('select epoch from rootswap.store'));
  yield { type: 'store', storeId, keySeed: Buffer.from(keySeed).toString('hex'), epoch: row!.epoch };

  for (const name of ['', ...(await run(readRegistries()))]) {
    const { reserved, generations, artifacts } = await run(readRegistry(name));
    yield { type: 'registry', name, reserved };
    const sent = new Set<Digest>();
    let previous: Manifest | undefined;
    for (const { manifest, ...record } of generations) {
      const change = diffManifests(previous, manifest);
      for (const artifact of [...change.set.map((entry) => entry.artifact), record.inputs ?? '']) {
        if (sent.has(artifact) || !artifacts.has(artifact)) continue;
        sent.add(artifact);
        yield { type: 'artifact', base64: Buffer.from(artifacts.get(artifact)!.bytes).toString('base64') };
      }
      yield { type: 'generation', record, change };
      previous = manifest;
    }
    // After the generations, whose lines would otherwise be trimmed on the way in.
    for (const record of (await run(readHistory(name, Infinity))).reverse()) yield { type: 'push', record };
    for (const [kind, size] of Object.entries(pageSizes) as [RecordKind, number][]) {
      const ids = await run(readRecordIds(name, kind));
      for (let at = 0; at < ids.length; at += size) {
        const records = await run(findRecords(name, [kind], ids.slice(at, at + size)));
        for (const record of records.sort((a, b) => compareNames(a.id, b.id)))
          yield { type: 'record', ...record };
      }
    }
  }
}

function* checkEmpty({ dialect, where }: Database): Steps {
  const led = yield* query(
    `select 1 from rootswap.store where holder is not null and expires_at > ${dialect.now}`,
  );
  if (led.length > 0) {
    const message = `The store ${where} is in use by an orchestrator. Stop it before importing.`;
    throw new RootswapError('store-locked', 'store', message);
  }
  const written = yield* query(
    `select 1 from rootswap.registries where registry <> '' union all select 1 from rootswap.records limit 1`,
  );
  if (written.length > 0) {
    throw invalidOption(`The store ${where} is not empty. Import into a new data directory or schema.`);
  }
}

/** Turns each item into the write that restores it. */
function restorer(): (item: Item) => Steps {
  let registry = '';
  const artifacts: Artifact[] = [];
  const write = (write: Write): Steps => applyWrite(registry, write);
  return function* (item) {
    switch (item.type) {
      case 'store':
        yield* query(
          'update rootswap.store set identity = ?',
          pack({ storeId: item.storeId, keySeed: item.keySeed }),
        );
        return void (yield* query(
          'update rootswap.store set epoch = ? where epoch < ?',
          item.epoch,
          item.epoch,
        ));
      case 'registry':
        registry = item.name;
        return yield* write({ reserve: item.reserved });
      case 'artifact':
        return void artifacts.push(copyArtifact(Buffer.from(item.base64, 'base64')));
      case 'generation':
        return yield* write({
          commit: { generation: item.record, change: item.change, artifacts: artifacts.splice(0) },
        });
      case 'push':
        return yield* write({ push: item.record });
      case 'record':
        return yield* write({ put: [item] });
      default:
        throw new Damage('it holds an item of an unknown type');
    }
  };
}

function emptySummary(): TransferSummary {
  return { storeId: '', epoch: 0, registries: 0, generations: 0, artifacts: 0, pushes: 0, tokens: 0 };
}

function count(summary: TransferSummary, item: Item): Item {
  if (item.type === 'store') Object.assign(summary, { storeId: item.storeId, epoch: item.epoch });
  if (item.type === 'registry' && item.name !== '') summary.registries++;
  if (item.type === 'generation') summary.generations++;
  if (item.type === 'artifact') summary.artifacts++;
  if (item.type === 'push') summary.pushes++;
  if (item.type === 'record' && item.kind === 'token') summary.tokens++;
  return item;
}
