import type { Artifact } from '../model/artifact.js';
import type { Digest } from '../model/digest.js';
import type { Manifest, ManifestChange, RootId } from '../model/manifest.js';
import type { Origin } from '../model/origin.js';
import type { PushRecord } from '../model/push.js';

/** Made with the store, and never changed. */
export interface StoreIdentity {
  storeId: string;
  /** The 32 bytes from which the store's Ed25519 key is derived. */
  keySeed: Uint8Array;
}

export interface Claim {
  /** Random, made once for each orchestrator. The holder of a lease can always take it again. */
  holder: string;
  /** Where clients can reach the holder. */
  address: string | null;
  leaseMs: number;
  /** The new epoch is higher than this, as well as higher than the last. */
  above?: number;
}

export interface Lease {
  /** True when the claim succeeded, and `epoch` is new. Otherwise the fields describe the leader. */
  taken: boolean;
  epoch: number;
  address: string | null;
  /** On the database's clock. */
  remainingMs: number;
}

/** `policy`: until `keep` newer ones exist. `explicit`: until released. `none`: while active or pinned. */
export type Retention = 'policy' | 'explicit' | 'none';

export interface GenerationRecord extends RootId {
  engine: string;
  /** The secret that proves the commit to agents. */
  proof: string;
  /** The generation that a rollback with no argument restores. */
  undoTo: number | null;
  /** The newest generation, this one included, that was pushed with a barrier; 0 for none. */
  lastBarrier: number;
  resetState: string[];
  retention: Retention;
  at: number;
  origin?: Origin;
  /** The artifact with what its build read besides its modules. */
  inputs?: Digest;
}

export interface StoredRegistry {
  /** The highest number ever reserved or committed; 0 for none. */
  reserved: number;
  /** Oldest first, so the last is active. A module that did not change has one entry object in all. */
  generations: (GenerationRecord & { manifest: Manifest })[];
  /** Of all those generations, each checked against its digest. */
  artifacts: Map<Digest, Artifact>;
}

/** Tokens belong to the registry named by the empty string. */
export type RecordKind = 'token' | 'member' | 'order' | 'order-head' | 'order-checkpoint' | 'order-receipt';

export interface StoredRecord {
  kind: RecordKind;
  id: string;
  /** JSON. */
  value: unknown;
}

/** One transaction on one registry: all of it happens, or none. */
export interface Write {
  /** Raises `reserved`; never lowers it. */
  reserve?: number;
  commit?: {
    generation: GenerationRecord;
    /** Against the registry's last commit. */
    change: ManifestChange;
    /** The artifacts of `change.set`, and the generation's inputs. The store may have some already. */
    artifacts: readonly Artifact[];
  };
  /** Gives a generation other inputs, which make the same manifest. */
  amend?: { generation: number; inputs: Artifact };
  /** Adds to history, or replaces in place the line with the same key. Only the newest lines are kept. */
  push?: PushRecord;
  retain?: readonly { generation: number; retention: Retention }[];
  /** Forgets generations, never the last, with the artifacts that no other needs. */
  drop?: readonly number[];
  put?: readonly StoredRecord[];
  remove?: readonly { kind: RecordKind; id: string }[];
}

/**
 * Where commits are durable. Every failure is a RootswapError. A write that fails with `not-leader` or
 * `store-full` certainly did not happen; after any other failure it may have.
 */
export interface Store {
  readonly identity: StoreIdentity;
  /** False when opening the store already shut out other orchestrators, so its lease needs no renewal. */
  readonly shared: boolean;
  /** Takes the lease if it is free, expired or the claimant's own, raising the epoch durably. */
  acquire(claim: Claim): Promise<Lease>;
  /** Extends the lease. Fails with `not-leader` once the epoch has moved or the lease was released. */
  renew(epoch: number, leaseMs: number): Promise<void>;
  /** Frees the lease at once, if it is still that epoch's. */
  release(epoch: number): Promise<void>;
  /** Checks the epoch in the same transaction, and resolves once the write is on disk. */
  write(epoch: number, registry: string, write: Write): Promise<void>;
  /** The names, other than the empty one, that have been written to. */
  registries(): Promise<string[]>;
  load(registry: string): Promise<StoredRegistry>;
  /** Newest first. */
  history(registry: string, limit: number): Promise<PushRecord[]>;
  findPush(registry: string, key: string): Promise<PushRecord | undefined>;
  /** All at once, so only for kinds whose records are small. */
  records(registry: string, kind: RecordKind): Promise<Map<string, unknown>>;
  /** Sorted. */
  recordIds(registry: string, kind: RecordKind): Promise<string[]>;
  /** The records that have one of these kinds and one of these ids, from one snapshot and in any order. */
  findRecords(
    registry: string,
    kinds: readonly RecordKind[],
    ids: readonly string[],
  ): Promise<StoredRecord[]>;
  close(): Promise<void>;
}
