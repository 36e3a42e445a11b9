import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import os from 'node:os';
import path from 'node:path';
import { appWorkDir } from '../../../model/app-paths.js';
import { sha256 } from '../../../model/digest.js';
import { codeOf, entriesOf, erase, eraseSlowly, ifThere, makeParent, statOf, uniqueName } from './disk.js';

const runName = /^[0-9a-f]{8}$/;

export const isReadOnly = (error: unknown): boolean => ['EROFS', 'EACCES', 'EPERM'].includes(codeOf(error));

/** One supervisor's part of the work directory, which all supervisors of a base share. */
export class Workspace {
  readonly root: string;
  /** Set when base is read-only, so that `root` had to go where the system may clear it. */
  readonly temporary: boolean;
  /** Holds nothing that outlives this supervisor. */
  readonly run: string;
  /** Where generations go. Packages resolve from here as they do from base's parent. */
  generations: string;
  // A socket tells a live supervisor from a dead one even across containers, where process ids repeat.
  readonly #alive = net.createServer((socket) => socket.destroy()).unref();

  private constructor(root: string, temporary: boolean) {
    fs.mkdirSync(path.join(root, 'run'), { recursive: true });
    fs.accessSync(path.join(root, 'run'), fs.constants.W_OK);
    this.root = fs.realpathSync(root);
    this.temporary = temporary;
    this.generations = this.run = path.join(this.root, 'run', uniqueName());
  }

  static async open(base: string, workDir: string | undefined): Promise<Workspace> {
    let workspace: Workspace;
    try {
      workspace = new Workspace(workDir ?? path.join(base, appWorkDir), false);
    } catch (error) {
      if (workDir !== undefined || !isReadOnly(error)) throw error;
      workspace = new Workspace(privateTemporaryDirectory(base), true);
    }
    await workspace.#claim();
    workspace.#mirrorAncestors(base);
    return workspace;
  }

  /** Takes over the directories of supervisors that have died, and says where they now are. */
  async adoptDead(): Promise<string[]> {
    const runs = path.dirname(this.run);
    const adopted: string[] = [];
    for (const { name } of entriesOf(runs)) {
      const run = path.join(runs, name);
      if (!runName.test(name) || run === this.run || (await answers(run))) continue;
      const taken = path.join(this.run, `dead-${name}`);
      ifThere(() => {
        fs.renameSync(run, taken);
        adopted.push(taken);
      });
    }
    return adopted;
  }

  /** Without `clear`, the next supervisor finds the directories and saves what is in them. */
  async close(clear: boolean): Promise<void> {
    if (clear) await eraseSlowly(this.run);
    this.#alive.close();
  }

  async #claim(): Promise<void> {
    const ignore = path.join(this.root, '.gitignore');
    if (!statOf(ignore)) fs.writeFileSync(ignore, '*\n');
    // Under its own name only once it answers, or another supervisor would take it for dead.
    const starting = `${this.run}-starting`;
    fs.mkdirSync(starting);
    await withSocketPath(starting, (socket) =>
      once(this.#alive.listen({ path: socket, exclusive: true }), 'listening'),
    );
    fs.renameSync(starting, this.run);
  }

  /** Outside base, one level of nesting stands for each `node_modules` at or above base. */
  #mirrorAncestors(base: string): void {
    if (this.root.startsWith(base + path.sep)) return;
    const found: string[] = [];
    for (let dir = base, last = ''; dir !== last; last = dir, dir = path.dirname(dir)) {
      if (fs.existsSync(path.join(dir, 'node_modules'))) found.unshift(path.join(dir, 'node_modules'));
    }
    for (const packages of found) {
      this.generations = path.join(this.generations, 'in');
      fs.symlinkSync(packages, makeParent(path.join(this.generations, 'node_modules')), 'junction');
    }
  }
}

function privateTemporaryDirectory(base: string): string {
  const user = process.getuid?.();
  const dir = path.join(os.tmpdir(), `rootswap-${user ?? 'user'}-${sha256(base).slice(0, 12)}`);
  fs.mkdirSync(dir, { recursive: true, mode: 0o700 });
  // Check the directory's owner, because its name can be guessed and code is run from it.
  if (user !== undefined && fs.lstatSync(dir).uid !== user) throw new Error(`${dir} belongs to another user`);
  return dir;
}

/** A socket's path may have only about 100 bytes, so a run's socket is reached through a short link. */
async function withSocketPath<T>(run: string, use: (socket: string) => Promise<T>): Promise<T> {
  if (process.platform === 'win32') return use(`\\\\.\\pipe\\rootswap-${path.basename(run).slice(0, 8)}`);
  if (process.platform === 'linux') {
    const fd = fs.openSync(run, 'r');
    return use(`/proc/self/fd/${fd}/rootswap-alive`).finally(() => fs.closeSync(fd));
  }
  const link = path.join(os.tmpdir(), `rootswap-${uniqueName()}`);
  fs.symlinkSync(run, link);
  return use(path.join(link, 'rootswap-alive')).finally(() => erase(link));
}

async function answers(run: string): Promise<boolean> {
  try {
    await withSocketPath(run, async (socket) => {
      const probe = net.connect(socket);
      await once(probe, 'connect');
      probe.destroy();
    });
    return true;
  } catch (error) {
    return codeOf(error) !== 'ECONNREFUSED' && codeOf(error) !== 'ENOENT';
  }
}
