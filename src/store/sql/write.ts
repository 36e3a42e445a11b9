import type { Artifact } from '../../model/artifact.js';
import { type Digest, sha256 } from '../../model/digest.js';
import type { PushRecord } from '../../model/push.js';
import { generationMadeBy, historyLines, lacksArtifact, outOfOrder } from '../generations.js';
import type { GenerationRecord, Write } from '../store.js';
import { batches, insert, marks, query, type Steps } from './database.js';
import { pack, toKey, unpack } from './text.js';

/** Applies a write, in a transaction that has checked the epoch. `registry` is a key from here down. */
export function* applyWrite(name: string, write: Write): Steps {
  const registry = toKey(name);
  const { reserve = 0, commit, amend, push, retain = [], drop = [], put = [], remove = [] } = write;
  // First, because the row's lock puts writes to one registry in order.
  yield* query(
    `insert into rootswap.registries as r values (?, ?, 0) on conflict (registry) do update
      set reserved = case when excluded.reserved > r.reserved then excluded.reserved else r.reserved end`,
    registry,
    Math.max(reserve, commit?.generation.generation ?? 0),
  );
  if (commit) yield* addGeneration(registry, commit);
  if (amend) {
    const before = yield* changeRecord(registry, amend.generation, { inputs: amend.inputs.digest });
    if (before) yield* addInputs(registry, amend.inputs);
    yield* releaseInputs(registry, before?.inputs);
  }
  if (push) yield* addLine(registry, push);
  for (const { generation, retention } of retain) yield* changeRecord(registry, generation, { retention });
  for (const generation of drop) yield* dropGeneration(registry, generation);
  if (push || drop.length > 0) yield* trimHistory(registry);

  // PostgreSQL refuses a statement that sets one row twice.
  const latest = new Map(put.map((record) => [`${record.kind} ${record.id}`, record]));
  yield* insert(
    'records',
    [...latest.values()].map(({ kind, id, value }) => [registry, kind, toKey(id), pack(value)]),
    'on conflict (registry, kind, id) do update set value = excluded.value',
  );
  for (const kind of new Set(remove.map((record) => record.kind))) {
    for (const some of batches(remove.filter((record) => record.kind === kind))) {
      yield* query(
        `delete from rootswap.records where registry = ? and kind = ? and id in ${marks(some.length)}`,
        registry,
        kind,
        ...some.map(({ id }) => toKey(id)),
      );
    }
  }
}

/** A module's name can be longer than PostgreSQL's index allows. The entry holds the name itself. */
function spanKey(name: string): string {
  const key = toKey(name);
  return key.length < 64 ? key : sha256(key);
}

function* addGeneration(registry: string, commit: NonNullable<Write['commit']>): Steps {
  const { change } = commit;
  const { generation } = commit.generation;
  const [newest] = yield* query<{ last: number | null }>(
    'select max(generation) as last from rootswap.generations where registry = ?',
    registry,
  );
  if (generation <= (newest?.last ?? 0)) throw outOfOrder(generation, newest?.last ?? 0);
  yield* insert('generations', [[registry, generation, pack({ ...commit.generation, manifest: undefined })]]);
  const inputs = commit.artifacts.find(({ digest }) => digest === commit.generation.inputs);
  if (inputs) yield* addInputs(registry, inputs);

  for (const names of batches([...change.remove, ...change.set.map((entry) => entry.name)])) {
    yield* query(
      `update rootswap.spans set died = ? where registry = ? and died is null and name in ${marks(names.length)}`,
      generation,
      registry,
      ...names.map(spanKey),
    );
  }
  const supplied = new Map(commit.artifacts.map(({ digest, bytes }) => [digest, bytes]));
  for (const entries of batches(change.set)) {
    const stored = yield* query<{ digest: string }>(
      `select digest from rootswap.artifacts where registry = ? and digest in ${marks(entries.length)}`,
      registry,
      ...entries.map((entry) => entry.artifact),
    );
    const present = new Set(stored.map(({ digest }) => digest));
    const artifacts = [];
    for (const entry of entries) {
      if (present.has(entry.artifact)) continue;
      const bytes = supplied.get(entry.artifact);
      if (!bytes) throw lacksArtifact(entry);
      present.add(entry.artifact);
      artifacts.push([registry, entry.artifact, bytes]);
    }
    yield* insert('artifacts', artifacts);
    yield* insert(
      'spans',
      entries.map((entry) => [registry, spanKey(entry.name), generation, null, entry.artifact, pack(entry)]),
    );
  }
}

function* addLine(registry: string, push: PushRecord): Steps {
  const key = toKey(push.key);
  yield* query(
    `update rootswap.registries set lines = lines + 1
      where registry = ? and not exists (select 1 from rootswap.history where registry = ? and key = ?)`,
    registry,
    registry,
    key,
  );
  yield* query(
    `insert into rootswap.history values (?, (select lines from rootswap.registries where registry = ?), ?, ?, ?)
      on conflict (registry, key) do update set made = excluded.made, record = excluded.record`,
    registry,
    registry,
    key,
    generationMadeBy(push),
    pack(push),
  );
}

function* trimHistory(registry: string): Steps {
  yield* query(
    `delete from rootswap.history as h
      where registry = ? and line <= (select lines - ${historyLines} from rootswap.registries where registry = ?)
      and not exists (select 1 from rootswap.generations g where g.registry = h.registry and g.generation = h.made)`,
    registry,
    registry,
  );
}

/** Returns the record as it was. */
function* changeRecord(
  registry: string,
  generation: number,
  change: Partial<GenerationRecord>,
): Steps<GenerationRecord | undefined> {
  const which = 'where registry = ? and generation = ?';
  const [row] = yield* query(`select record from rootswap.generations ${which}`, registry, generation);
  if (!row) return undefined;
  const before = unpack<GenerationRecord>(row.record, `generation ${generation}`);
  yield* query(
    `update rootswap.generations set record = ? ${which}`,
    pack({ ...before, ...change }),
    registry,
    generation,
  );
  return before;
}

/** Most generations have the inputs of the one before, so the bytes are sent only if they are new. */
function* addInputs(registry: string, { digest, bytes }: Artifact): Steps {
  const stored = yield* query(
    'select 1 from rootswap.artifacts where registry = ? and digest = ?',
    registry,
    digest,
  );
  if (stored.length === 0) yield* insert('artifacts', [[registry, digest, bytes]]);
}

function* releaseInputs(registry: string, digest: Digest | undefined): Steps {
  if (digest === undefined) return;
  yield* query(
    `delete from rootswap.artifacts as a where registry = ? and digest = ?
      and not exists (select 1 from rootswap.generations g where g.registry = a.registry and g.record like ?)
      and not exists (select 1 from rootswap.spans s where s.registry = a.registry and s.artifact = a.digest)`,
    registry,
    digest,
    `%"inputs":"${digest}"%`,
  );
}

function* dropGeneration(registry: string, generation: number): Steps {
  const [around] = yield* query<{ older: number | null; newer: number | null }>(
    `select (select max(generation) from rootswap.generations where registry = ? and generation < ?) as older,
      (select min(generation) from rootswap.generations where registry = ? and generation > ?) as newer`,
    registry,
    generation,
    registry,
    generation,
  );
  if (!around?.newer) return;
  const row = 'from rootswap.generations where registry = ? and generation = ?';
  const [dropped] = yield* query(`select record ${row}`, registry, generation);
  yield* query(`delete ${row}`, registry, generation);
  if (dropped)
    yield* releaseInputs(
      registry,
      unpack<GenerationRecord>(dropped.record, `generation ${generation}`).inputs,
    );
  // The spans that reach neither neighbour.
  const spans = 'from rootswap.spans where registry = ? and died > ? and died <= ? and born > ?';
  const params = [registry, generation, around.newer, around.older ?? 0];
  const orphans = yield* query<{ artifact: string }>(`select artifact ${spans}`, ...params);
  yield* query(`delete ${spans}`, ...params);
  for (const digests of batches(orphans.map(({ artifact }) => artifact))) {
    yield* query(
      `delete from rootswap.artifacts as a where registry = ? and digest in ${marks(digests.length)}
        and not exists (select 1 from rootswap.spans s where s.registry = a.registry and s.artifact = a.digest)`,
      registry,
      ...digests,
    );
  }
}
