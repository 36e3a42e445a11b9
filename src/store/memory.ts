import type { Artifact } from '../model/artifact.js';
import { type Clock, type Random, systemClock, systemRandom } from '../model/clock.js';
import type { Digest } from '../model/digest.js';
import { RootswapError, toFailure } from '../model/errors.js';
import { compareNames } from '../model/names.js';
import type { PushRecord } from '../model/push.js';
import { closed, damaged, locked, notLeader } from './failures.js';
import {
  assemble,
  Damage,
  generationMadeBy,
  historyLines,
  lacksArtifact,
  outOfOrder,
  type Span,
} from './generations.js';
import type {
  Claim,
  GenerationRecord,
  Lease,
  RecordKind,
  Store,
  StoredRecord,
  StoredRegistry,
  StoreIdentity,
  Write,
} from './store.js';

const where = 'in memory';

export interface MemoryDatabaseOptions {
  /** Times the lease. Default: the system's. */
  clock?: Clock;
  /** Makes the identity. Default: the system's. */
  random?: Random;
  /** Whether handles share a lease, as on PostgreSQL, or shut each other out, as on SQLite. Default false. */
  shared?: boolean;
}

/**
 * A store's data in memory, outliving the handles that open it. Every call takes effect before it returns
 * its promise and sets no timer. Closing a handle leaves the lease as it is, so it also stands for a crash.
 *
 * @example
 * const database = new MemoryDatabase({ clock, random, shared: true });
 * const [leader, standby] = [database.open(), database.open()];
 */
export class MemoryDatabase {
  readonly #clock: Clock;
  readonly #shared: boolean;
  readonly #identity: StoreIdentity;
  readonly #registries = new Map<string, MemoryRegistry>();
  #lease = { epoch: 0, holder: null as string | null, address: null as string | null, expiresAt: 0 };
  #handles = 0;

  constructor({ clock = systemClock, random = systemRandom, shared = false }: MemoryDatabaseOptions = {}) {
    this.#clock = clock;
    this.#shared = shared;
    this.#identity = { storeId: random(16).toString('hex'), keySeed: random(32) };
  }

  /** Throws `store-locked` if the database is not shared and another handle is open. */
  open(): Store {
    if (!this.#shared && this.#handles > 0) throw locked(where, 'another orchestrator in this process');
    this.#handles++;
    let open = true;
    const call = async <T>(work: () => T): Promise<T> => {
      if (!open) throw closed(where);
      try {
        return work();
      } catch (error) {
        if (error instanceof Damage) throw damaged(where, error.message);
        throw RootswapError.from(toFailure(error, 'internal', 'store'));
      }
    };
    const named = (registry: string): MemoryRegistry =>
      this.#registries.get(registry) ?? new MemoryRegistry();
    return {
      identity: this.#identity,
      shared: this.#shared,
      acquire: (claim) => call(() => this.#acquire(claim)),
      renew: (epoch, leaseMs) =>
        call(() => {
          this.#check(epoch);
          this.#lease.expiresAt = this.#clock.now() + leaseMs;
        }),
      release: (epoch) =>
        call(() => {
          if (this.#lease.epoch === epoch) this.#lease.holder = null;
        }),
      write: (epoch, name, write) =>
        call(() => {
          this.#check(epoch);
          const registry = named(name);
          registry.write(write);
          this.#registries.set(name, registry);
        }),
      registries: () => call(() => [...this.#registries.keys()].filter(Boolean).sort(compareNames)),
      load: (registry) => call(() => named(registry).load(registry)),
      history: (registry, limit) => call(() => named(registry).history(limit)),
      findPush: (registry, key) => call(() => named(registry).findPush(key)),
      records: (registry, kind) => call(() => named(registry).records(kind)),
      recordIds: (registry, kind) => call(() => named(registry).recordIds(kind)),
      findRecords: (registry, kinds, ids) => call(() => named(registry).findRecords(kinds, ids)),
      close: async () => {
        if (open) this.#handles--;
        open = false;
      },
    };
  }

  #check(epoch: number): void {
    if (this.#lease.epoch !== epoch || this.#lease.holder === null) throw notLeader(epoch);
  }

  #acquire({ holder, address, leaseMs, above = 0 }: Claim): Lease {
    const now = this.#clock.now();
    const last = this.#lease;
    if (this.#shared && last.holder !== null && last.holder !== holder && last.expiresAt > now) {
      return { taken: false, epoch: last.epoch, address: last.address, remainingMs: last.expiresAt - now };
    }
    this.#lease = { epoch: Math.max(last.epoch, above) + 1, holder, address, expiresAt: now + leaseMs };
    return { taken: true, epoch: this.#lease.epoch, address, remainingMs: leaseMs };
  }
}

/** Values are kept as JSON, so a caller can change nothing here and gets back what a disk would give. */
class MemoryRegistry {
  #reserved = 0;
  /** Oldest first. `ended` holds the spans that are in the generation before, and not in this one. */
  readonly #generations: { record: GenerationRecord; ended: Span[]; inputs: Artifact | undefined }[] = [];
  readonly #living = new Map<string, Span>();
  readonly #artifacts = new Map<Digest, { artifact: Artifact; spans: number }>();
  /** By key, oldest first. */
  readonly #history = new Map<string, { line: number; made: number | null; json: string }>();
  #lines = 0;
  readonly #records: Record<RecordKind, Map<string, string>> = {
    token: new Map(),
    member: new Map(),
    order: new Map(),
    'order-head': new Map(),
    'order-checkpoint': new Map(),
    'order-receipt': new Map(),
  };

  write({ reserve = 0, commit, amend, push, retain = [], drop = [], put = [], remove = [] }: Write): void {
    // Whatever can throw comes before the first change.
    const values = put.map(({ value }) => JSON.stringify(value) ?? 'null');
    const json = push && JSON.stringify(push);
    if (commit) this.#commit(commit);

    this.#reserved = Math.max(this.#reserved, reserve, commit?.generation.generation ?? 0);
    if (push && json) {
      const line = this.#history.get(push.key)?.line ?? ++this.#lines;
      this.#history.set(push.key, { line, made: generationMadeBy(push), json });
    }
    const amended = amend && this.#generations[this.#indexOf(amend.generation)];
    if (amended) [amended.inputs, amended.record.inputs] = [amend.inputs, amend.inputs.digest];
    for (const { generation, retention } of retain) {
      const found = this.#generations[this.#indexOf(generation)];
      if (found) found.record.retention = retention;
    }
    for (const generation of drop) this.#drop(generation);
    put.forEach(({ kind, id }, index) => this.#records[kind].set(id, values[index]!));
    for (const { kind, id } of remove) this.#records[kind].delete(id);
    for (const [key, { line, made }] of this.#history) {
      if (line > this.#lines - historyLines) break;
      if (this.#indexOf(made) < 0) this.#history.delete(key);
    }
  }

  load(name: string): StoredRegistry {
    const records = this.#generations.map(({ record }) => copyRecord(record));
    const spans = [...this.#living.values(), ...this.#generations.flatMap(({ ended }) => ended)];
    const artifacts = new Map([...this.#artifacts].map(([digest, { artifact }]) => [digest, artifact]));
    for (const { inputs } of this.#generations) if (inputs) artifacts.set(inputs.digest, inputs);
    return { reserved: this.#reserved, generations: assemble(name, records, spans, artifacts), artifacts };
  }

  history(limit: number): PushRecord[] {
    const lines = [...this.#history.values()].reverse().slice(0, Math.max(limit, 0));
    return lines.map(({ json }) => JSON.parse(json) as PushRecord);
  }

  findPush(key: string): PushRecord | undefined {
    const line = this.#history.get(key);
    return line && (JSON.parse(line.json) as PushRecord);
  }

  records(kind: RecordKind): Map<string, unknown> {
    const sorted = [...this.#records[kind]].sort(([a], [b]) => compareNames(a, b));
    return new Map(sorted.map(([id, json]) => [id, JSON.parse(json)]));
  }

  recordIds(kind: RecordKind): string[] {
    return [...this.#records[kind].keys()].sort(compareNames);
  }

  findRecords(kinds: readonly RecordKind[], ids: readonly string[]): StoredRecord[] {
    return kinds.flatMap((kind) =>
      ids.flatMap((id) => {
        const json = this.#records[kind].get(id);
        return json === undefined ? [] : [{ kind, id, value: JSON.parse(json) as unknown }];
      }),
    );
  }

  #indexOf(generation: number | null): number {
    return this.#generations.findIndex(({ record }) => record.generation === generation);
  }

  #commit({ generation: given, change, artifacts }: NonNullable<Write['commit']>): void {
    const record = copyRecord(given);
    const { generation } = record;
    const last = this.#generations.at(-1)?.record.generation ?? 0;
    if (generation <= last) throw outOfOrder(generation, last);
    const supplied = new Map(artifacts.map((artifact) => [artifact.digest, artifact]));
    const lacking = change.set.find(
      ({ artifact }) => !supplied.has(artifact) && !this.#artifacts.has(artifact),
    );
    if (lacking) throw lacksArtifact(lacking);

    const ended: Span[] = [];
    for (const name of [...change.remove, ...change.set.map((entry) => entry.name)]) {
      const span = this.#living.get(name);
      if (span) ended.push({ ...span, died: generation });
      this.#living.delete(name);
    }
    for (const entry of change.set) {
      this.#living.set(entry.name, { entry, born: generation, died: null });
      const held = this.#artifacts.get(entry.artifact);
      if (held) held.spans++;
      else this.#artifacts.set(entry.artifact, { artifact: supplied.get(entry.artifact)!, spans: 1 });
    }
    const known = [...this.#generations.map(({ inputs }) => inputs), ...artifacts];
    this.#generations.push({
      record,
      ended,
      inputs: known.find((one) => one && one.digest === record.inputs),
    });
  }

  #drop(generation: number): void {
    const index = this.#indexOf(generation);
    const [dropped, next] = [this.#generations[index], this.#generations[index + 1]];
    if (!dropped || !next) return;
    const before = this.#generations[index - 1]?.record.generation ?? 0;
    for (const span of next.ended) {
      const digest = span.entry.artifact;
      if (span.born <= before) dropped.ended.push(span);
      else if (--this.#artifacts.get(digest)!.spans === 0) this.#artifacts.delete(digest);
    }
    next.ended = dropped.ended;
    this.#generations.splice(index, 1);
  }
}

function copyRecord(record: GenerationRecord): GenerationRecord {
  return JSON.parse(JSON.stringify({ ...record, manifest: undefined })) as GenerationRecord;
}
