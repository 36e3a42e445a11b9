// The spool on disk: one folder for each run of an order, named by the digest of its order.json.
import { randomBytes } from 'node:crypto';
import fs from 'node:fs/promises';
import path from 'node:path';
import { type Digest, sha256 } from '../model/digest.js';
import { RootswapError } from '../model/errors.js';
import { identity, systemTable } from '../os/process-table.js';

export interface Run {
  digest: Digest;
  folder: string;
}

/** Whoever can write to a spool can give its workers orders, and choose which process the agent signals. */
async function makePrivate(dir: string): Promise<void> {
  const refuse = (why: string): never => {
    throw new RootswapError('order-refused', 'order', `The spool ${dir} ${why}.`);
  };
  await fs.mkdir(dir, { recursive: true, mode: 0o700 }).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== 'EEXIST') refuse(`cannot be made (${error.code})`);
  });
  const stat = await fs.lstat(dir);
  if (!stat.isDirectory()) refuse(stat.isSymbolicLink() ? 'is a symbolic link' : 'is not a directory');
  if (stat.uid !== process.geteuid?.()) refuse("does not belong to the agent's user");
  if (stat.mode & 0o077) refuse('is open to other users. Give it the mode 700');
}

/**
 * Withdraws the runs of processes that have died, since nobody would adopt their workers or take their results.
 * Resolves to this process's name as an owner.
 */
export async function sweep(dir: string): Promise<string> {
  // The folders are listed before the processes, so that the owner of a new one cannot be missed.
  const names = (await fs.readdir(dir)).filter((name) => /^[0-9a-f]{64}$/.test(name));
  const alive = (await systemTable()).filter(({ dead }) => !dead);
  const owners = new Set(alive.map(identity));
  for (const name of names) {
    const owner = await fs.readFile(path.join(dir, name, 'owner'), 'utf8').catch(() => undefined);
    if (owner !== undefined && !owners.has(owner)) await withdraw(path.join(dir, name));
  }
  return identity(alive.find(({ pid }) => pid === process.pid)!);
}

/** A worker sees the whole folder or none of it. */
export async function publish(dir: string, order: object): Promise<Run> {
  await makePrivate(dir);
  const owner = await sweep(dir);
  // `run` makes the digest new, so that nothing written for an earlier run of the same order can name it.
  const text = `${JSON.stringify({ format: 1, run: randomBytes(16).toString('hex'), ...order })}\n`;
  const digest = sha256(text);
  const [draft, folder] = [path.join(dir, `.new-${digest}`), path.join(dir, digest)];
  try {
    await fs.mkdir(draft, { mode: 0o700 });
    await fs.writeFile(path.join(draft, 'order.json'), text, { mode: 0o600 });
    await fs.writeFile(path.join(draft, 'owner'), owner, { mode: 0o600 });
    await fs.rename(draft, folder);
  } finally {
    await fs.rm(draft, { recursive: true, force: true });
  }
  return { digest, folder };
}

export const markAdopted = ({ folder }: Run, pid: number): Promise<void> =>
  fs
    .writeFile(path.join(folder, '.adopted'), `${pid}\n`, { mode: 0o600 })
    .then(() => fs.rename(path.join(folder, '.adopted'), path.join(folder, 'adopted')));

/** The folder is renamed first, so that a worker cannot write to it while it is emptied. */
export async function withdraw(folder: string): Promise<void> {
  const hidden = path.join(path.dirname(folder), `.old-${path.basename(folder)}`);
  await fs.rename(folder, hidden).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== 'ENOENT') throw error;
  });
  await fs.rm(hidden, { recursive: true, force: true, maxRetries: 3 });
}
