// An order's own git worktree.
import { spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import fs from 'node:fs/promises';
import os from 'node:os';
import path from 'node:path';
import { clip, messageOf, RootswapError } from '../../../model/errors.js';
import type { OrderWorkspace } from '../../../model/order.js';
import { maxListed } from '../../../protocol/orders.js';

const refused = (message: string): RootswapError => new RootswapError('order-refused', 'order', message);

/** The agent's environment, without what would point git at another repository, as it does inside a hook. */
export function worktreeEnv(): NodeJS.ProcessEnv {
  const redirects = /^GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|OBJECT_DIRECTORY|PREFIX)$/;
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => !redirects.test(name)));
}

interface GitOptions {
  env?: NodeJS.ProcessEnv;
  /** Takes the output as it comes, in place of the result. */
  take?: (chunk: Buffer) => void;
}

function git(directory: string, args: string[], { env, take }: GitOptions = {}): Promise<string> {
  return new Promise((resolve, reject) => {
    const output: Buffer[] = [];
    let complaint = '';
    const child = spawn('git', ['-C', directory, ...args], {
      env: { ...worktreeEnv(), ...env },
      stdio: ['ignore', 'pipe', 'pipe'],
    });
    child.on('error', (error) => reject(refused(`A workspace needs git: ${messageOf(error)}`)));
    child.stdout?.on('data', take ?? ((chunk: Buffer) => output.push(chunk)));
    child.stderr?.on('data', (chunk: Buffer) => (complaint = clip(complaint + chunk.toString(), 1000)));
    child.on('close', (code) => {
      if (code === 0) resolve(Buffer.concat(output).toString().replace(/\n$/, ''));
      else reject(refused(`git ${args[0]} failed in ${directory}: ${complaint.trim()}`));
    });
  });
}

/** Where a new worktree would lie, and its commit. Nothing is made yet. */
export async function planWorkspace(repo: string, base: string, name: string): Promise<OrderWorkspace> {
  const gitDir = path.resolve(repo, await git(repo, ['rev-parse', '--git-common-dir']));
  const commit = await git(repo, ['rev-parse', '--verify', '--end-of-options', `${base}^{commit}`]).catch(
    () => Promise.reject(refused(`The repository ${repo} has no commit ${JSON.stringify(base)}.`)),
  );
  return { path: path.join(gitDir, 'rootswap-orders', name), base: commit };
}

export async function checkWorkspace({ path: directory }: OrderWorkspace): Promise<void> {
  await fs.access(path.join(directory, '.git')).catch(() => {
    throw refused(`Its worktree ${directory} is not on this target.`);
  });
}

export async function makeWorkspace(repo: string, workspace: OrderWorkspace): Promise<void> {
  await git(repo, ['worktree', 'add', '--detach', workspace.path, workspace.base]);
}

/** With all that differs from its base: committed or not, tracked or new. The order's own index is left alone. */
export async function withChanges({ path: directory, base }: OrderWorkspace): Promise<OrderWorkspace> {
  const scratch = await fs.mkdtemp(path.join(os.tmpdir(), 'rootswap-index-'));
  try {
    const env = { GIT_INDEX_FILE: path.join(scratch, 'index') };
    await git(directory, ['read-tree', 'HEAD'], { env });
    await git(directory, ['add', '--all'], { env });
    const diff = ['diff-index', '--cached', '--no-renames'];
    const names = await git(directory, [...diff, '--name-only', '-z', base, '--'], { env });
    const hash = createHash('sha256');
    const take = (chunk: Buffer): void => void hash.update(chunk);
    await git(directory, [...diff, '--binary', '--full-index', base, '--'], { env, take });
    const all = names.split('\0').slice(0, -1);
    const paths = all.slice(0, maxListed).map((name) => clip(name));
    return { path: directory, base, changes: { paths, count: all.length, digest: hash.digest('hex') } };
  } finally {
    await fs.rm(scratch, { recursive: true, force: true });
  }
}
