import type { RegistryStatus } from '../model/api.js';
import { RootswapError } from '../model/errors.js';
import type { PushRecord } from '../model/push.js';
import type { Connection } from './connection.js';

export interface TrialPush {
  key: string;
  generation: number;
}

interface Reader {
  status(): Promise<RegistryStatus>;
  history(): Promise<PushRecord[]>;
}

export const readerOn = (connection: Connection, registry: string): Reader => ({
  status: () => connection.request('status', { registry }),
  history: () => connection.request('history', { registry }),
});

/**
 * The record of a push whose trial was seen to begin, or undefined while there may yet be one. It rejects if the
 * trial went down with its orchestrator, which leaves no record.
 */
export async function recordOfTrial(
  reader: Reader,
  { key, generation }: TrialPush,
): Promise<PushRecord | undefined> {
  const { candidate, state } = await reader.status();
  if (candidate?.key === key) return undefined;
  const history = await reader.history();
  const record = history.find((push) => push.key === key);
  // A commit may be in doubt, or older than the history that was read.
  const reachesBack = history.some((push) => push.generation !== null && push.generation < generation);
  if (record || state === 'broken' || !reachesBack) return record;
  const message = `The trial of generation ${generation} ended when its orchestrator was lost, and nothing was committed. Push again to start another.`;
  throw new RootswapError('canary-aborted', 'prepare', message);
}
