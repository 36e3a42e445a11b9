// The words that instructions write and receipts read.
import type { Digest } from '../../model/digest.js';
import { canonicalDigest, type Module } from './modules.js';

export const tags = {
  staged: 'onec-worker-stage-batch-receipt',
  prepared: 'onec-worker-prepared-root-receipt-v1',
  swapped: 'onec-worker-root-swap-receipt-v1',
  discarded: 'onec-worker-root-discard-receipt-v1',
  settled: 'rootswap-settle-receipt-v1',
  originals: 'rootswap-originals-receipt-v1',
  called: 'rootswap-call-receipt-v1',
} as const;

export const markers = {
  prepare: 'onec-worker-root-prepare-stage=',
  swap: 'onec-worker-root-swap-stage=',
  discard: 'onec-worker-root-discard-stage=',
  artifact: 'onec-worker-artifact-stage=',
  step: 'rootswap-step=',
  session: 'rootswap-session=',
} as const;

export const maxBatchItems = 10;
export const maxDiagnosticLength = 4096;
export const maxErrorLength = 64 * 1024;

/** Heads every instruction. The session runs only those of its owner, and none from before the last turn. */
export interface Stamp {
  /** The name of the persistent structure. */
  context: string;
  owner: string;
  turn: number;
}

/** One attempt to make a root. */
export interface Transaction {
  id: string;
  generation: number;
  manifestSha256: Digest;
  rootKey: string;
  /** Empty when the session has no active root. */
  previousKey: string;
}

export interface Batch {
  transactionId: string;
  index: number;
  count: number;
  modules: readonly Module[];
}

/** A transaction's id as it ends a key of the context. */
export const keySuffix = (transactionId: string): string => transactionId.replaceAll('-', '');

export function receiptHead(tag: string, { id, generation, manifestSha256, rootKey }: Transaction): string {
  return [tag, id, generation, manifestSha256, rootKey].join('|');
}

export function batchDigest({ index, count, modules }: Batch): Digest {
  return canonicalDigest({
    batch_index: index,
    batch_count: count,
    entries: modules.map(({ name, registration, epf }) => ({
      logical_name: name,
      registration_name: registration,
      artifact_sha256: epf,
    })),
  });
}
