import { type Artifact, copyArtifact, type ModuleEntry } from '../../model/artifact.js';
import type { Digest } from '../../model/digest.js';
import { compareNames } from '../../model/names.js';
import type { PushRecord } from '../../model/push.js';
import { assemble } from '../generations.js';
import type { GenerationRecord, RecordKind, Store, StoredRecord, StoredRegistry } from '../store.js';
import { batches, batchRows, type Database, marks, query, type Steps } from './database.js';
import { fromKey, toKey, unpack } from './text.js';

type Readers = Pick<
  Store,
  'registries' | 'load' | 'history' | 'findPush' | 'records' | 'recordIds' | 'findRecords'
>;

/** The reading half of a store, which is the same on both databases. */
export function readers(database: Database): Readers {
  return {
    registries: () => database.transact('read', readRegistries()),
    load: (registry) => database.transact('read', readRegistry(registry)),
    history: (registry, limit) => database.transact('read', readHistory(registry, limit)),
    findPush: (registry, key) => database.transact('read', readPush(registry, key)),
    records: (registry, kind) => database.transact('read', readRecords(registry, kind)),
    recordIds: (registry, kind) => database.transact('read', readRecordIds(registry, kind)),
    findRecords: (registry, kinds, ids) => database.transact('read', findRecords(registry, kinds, ids)),
  };
}

export function* readRegistries(): Steps<string[]> {
  const rows = yield* query<{ registry: string }>(
    `select registry from rootswap.registries where registry <> ''`,
  );
  return rows.map(({ registry }) => fromKey(registry)).sort(compareNames);
}

export function* readRegistry(name: string): Steps<StoredRegistry> {
  const registry = toKey(name);
  const of = `of registry ${JSON.stringify(name)}`;
  const [row] = yield* query<{ reserved: number }>(
    'select reserved from rootswap.registries where registry = ?',
    registry,
  );
  const generations = yield* query(
    'select record from rootswap.generations where registry = ? order by generation',
    registry,
  );
  const spans = yield* query<{ born: number; died: number | null; entry: string }>(
    'select born, died, entry from rootswap.spans where registry = ?',
    registry,
  );
  // Named by what their bytes are, so an altered one turns up as missing.
  const artifacts = new Map<Digest, Artifact>();
  for (let after: string | undefined = ''; after !== undefined;) {
    const page: { digest: string; bytes: unknown }[] = yield* query<{ digest: string; bytes: unknown }>(
      `select digest, bytes from rootswap.artifacts where registry = ? and digest > ? order by digest limit ${batchRows}`,
      registry,
      after,
    );
    for (const { bytes } of page) {
      if (!(bytes instanceof Uint8Array)) continue;
      const artifact = copyArtifact(bytes);
      artifacts.set(artifact.digest, artifact);
    }
    after = page[batchRows - 1]?.digest;
  }
  return {
    reserved: row?.reserved ?? 0,
    generations: assemble(
      name,
      generations.map(({ record }) => unpack<GenerationRecord>(record, `a generation ${of}`)),
      spans.map((span) => ({ ...span, entry: unpack<ModuleEntry>(span.entry, `a module ${of}`) })),
      artifacts,
    ),
    artifacts,
  };
}

const line = 'a line of history';

export function* readHistory(registry: string, limit: number): Steps<PushRecord[]> {
  const rows = yield* query(
    'select record from rootswap.history where registry = ? order by line desc limit ?',
    toKey(registry),
    limit > 0 ? Math.min(Math.floor(limit), 2 ** 31 - 1) : 0,
  );
  return rows.map(({ record }) => unpack<PushRecord>(record, line));
}

function* readPush(registry: string, key: string): Steps<PushRecord | undefined> {
  const [row] = yield* query(
    'select record from rootswap.history where registry = ? and key = ?',
    toKey(registry),
    toKey(key),
  );
  return row && unpack<PushRecord>(row.record, line);
}

export function* readRecordIds(registry: string, kind: RecordKind): Steps<string[]> {
  const rows = yield* query<{ id: string }>(
    'select id from rootswap.records where registry = ? and kind = ?',
    toKey(registry),
    kind,
  );
  return rows.map(({ id }) => fromKey(id)).sort(compareNames);
}

export function* findRecords(
  registry: string,
  kinds: readonly RecordKind[],
  ids: readonly string[],
): Steps<StoredRecord[]> {
  const found: StoredRecord[] = [];
  for (const some of batches(ids)) {
    const rows = yield* query<{ kind: RecordKind; id: string; value: string }>(
      `select kind, id, value from rootswap.records
        where registry = ? and kind in ${marks(kinds.length)} and id in ${marks(some.length)}`,
      toKey(registry),
      ...kinds,
      ...some.map(toKey),
    );
    for (const { kind, id, value } of rows)
      found.push({ kind, id: fromKey(id), value: unpack(value, `a stored ${kind}`) });
  }
  return found;
}

function* readRecords(registry: string, kind: RecordKind): Steps<Map<string, unknown>> {
  const rows = yield* query<{ id: string; value: string }>(
    'select id, value from rootswap.records where registry = ? and kind = ?',
    toKey(registry),
    kind,
  );
  const records = rows.map(({ id, value }) => [fromKey(id), unpack(value, `a stored ${kind}`)] as const);
  return new Map(records.sort(([a], [b]) => compareNames(a, b)));
}
