import { randomBytes } from 'node:crypto';
import fs from 'node:fs/promises';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Artifact, copyArtifact, type ModuleEntry, openArtifact } from '../model/artifact.js';
import { type Digest, digestPattern, sha256 } from '../model/digest.js';
import { messageOf, RootswapError } from '../model/errors.js';
import { type Manifest, sealManifest } from '../model/manifest.js';

export interface CacheEntry {
  /** The signed offer and the proof of its commit, as JSON. The agent verifies it; the cache only keeps it. */
  seal: unknown;
  generation: number;
  manifest: Manifest;
  artifacts: ReadonlyMap<Digest, Artifact>;
}

/** What an agent asks of its cache. */
export type Cache = Pick<AgentCache, 'read' | 'write'>;

/** An entry on disk, after the line `rootswap-cache <format> <SHA-256 of the rest>`. */
interface Stored {
  registry: string;
  seal: unknown;
  generation: number;
  engine: string;
  digest: Digest;
  /** Each artifact describes its own module, so this is the whole manifest. */
  artifacts: Digest[];
}

const format = 1;
const readAttempts = 10;
/** A sweep's mark counts for this long, and the sweep deletes only in the first half of it. */
const sweepMs = 4000;
/** A write this old is taken for dead. If it was only slow, it fails at its rename. */
const abandonedMs = 10 * 60_000;
/** Half of Node's thread pool, which the application needs too. */
const parallelFiles = 2;

/**
 * The last generation of one registry, kept on disk for an agent that starts while no orchestrator answers.
 *
 * Processes share it without a lock, and the last to write wins. A writer first leaves its entry as
 * `<id>.pending` and then waits out any `<id>.sweep`; a sweeper first leaves that mark and then reads what is
 * pending. One always sees the other, so no artifact is deleted under a writer that counts on it.
 */
export class AgentCache {
  readonly #registry: string;
  readonly #dir: string;
  readonly #entryFile: string;
  readonly #artifactsDir: string;
  /** Artifacts of the last entry whose files this object has written or checked. */
  #sound = new Set<Digest>();
  #writing: Promise<unknown> = Promise.resolve();
  #waiting: { entry: CacheEntry; done: Promise<void> } | undefined;

  constructor(dir: string, registry: string) {
    this.#registry = registry;
    this.#dir = path.resolve(dir, sha256(JSON.stringify(registry)).slice(0, 32));
    this.#entryFile = path.join(this.#dir, 'entry');
    this.#artifactsDir = path.join(this.#dir, 'artifacts');
  }

  /** Undefined when nothing is cached. Fails with `store-damaged` or `store-newer` when it cannot be used. */
  async read(): Promise<CacheEntry | undefined> {
    try {
      let text = await readIfThere(this.#entryFile);
      for (let attempt = 1; text; attempt++) {
        try {
          return await this.#load(this.#parse(text));
        } catch (error) {
          // Another process may have replaced the entry and swept its artifacts meanwhile.
          const now = await readIfThere(this.#entryFile);
          if (now?.equals(text) || attempt === readAttempts) throw error;
          text = now;
        }
      }
      return undefined;
    } catch (error) {
      this.#sound.clear();
      throw this.#explain(error, 'read');
    }
  }

  /** Resolves once this entry is on disk, or a later one that came while it waited for its turn. */
  write(entry: CacheEntry): Promise<void> {
    if (this.#waiting) return Object.assign(this.#waiting, { entry }).done;
    const done = this.#writing.then(() => {
      const latest = this.#waiting!.entry;
      this.#waiting = undefined;
      return this.#save(latest).catch((error: unknown) => Promise.reject(this.#explain(error, 'written')));
    });
    this.#waiting = { entry, done };
    this.#writing = done.catch(() => {});
    return done;
  }

  #parse(text: Buffer): Stored {
    const [head, version, sum] = /^rootswap-cache (\d+) (\S*)\n/.exec(text.toString('latin1', 0, 200)) ?? [];
    if (Number(version) > format) {
      const why = `has format ${version}, and this rootswap knows formats up to ${format}`;
      throw new RootswapError('store-newer', 'start', `The cache in ${this.#dir} ${why}.`);
    }
    const body = text.subarray(head?.length);
    if (Number(version) !== format || sha256(body) !== sum) {
      throw this.#damaged('its entry is half-written or altered');
    }
    const stored = JSON.parse(body.toString()) as Stored;
    if (stored.registry !== this.#registry) throw this.#damaged('its entry is for another registry');
    if (!stored.artifacts.every((digest) => typeof digest === 'string' && digestPattern.test(digest))) {
      throw this.#damaged('its entry names something other than an artifact');
    }
    return stored;
  }

  async #load({ seal, generation, engine, digest, artifacts: digests }: Stored): Promise<CacheEntry> {
    const artifacts = new Map<Digest, Artifact>();
    const entries: ModuleEntry[] = [];
    await inParallel(digests, async (wanted) => {
      const bytes = await readIfThere(path.join(this.#artifactsDir, wanted));
      const artifact = bytes && copyArtifact(bytes);
      if (artifact?.digest !== wanted) {
        throw this.#damaged(
          `artifact ${wanted.slice(0, 12)} is ${bytes ? 'half-written or altered' : 'missing'}`,
        );
      }
      const { name, exports, dependencies } = openArtifact(artifact);
      entries.push({ name, artifact: wanted, exports, dependencies });
      artifacts.set(wanted, artifact);
    });
    const manifest = sealManifest(engine, entries);
    if (manifest.digest !== digest) throw this.#damaged('its manifest does not match its digest');
    this.#sound = new Set(digests);
    return { seal, generation, manifest, artifacts };
  }

  async #save({ seal, generation, manifest, artifacts }: CacheEntry): Promise<void> {
    const digests = manifest.modules.map((entry) => entry.artifact);
    const { engine, digest } = manifest;
    const stored: Stored = { registry: this.#registry, seal, generation, engine, digest, artifacts: digests };
    const body = JSON.stringify(stored);
    const id = randomBytes(8).toString('hex');
    const pending = path.join(this.#dir, `${id}.pending`);
    await this.#makeDirectories();
    try {
      await writeSynced(pending, `rootswap-cache ${format} ${sha256(body)}\n${body}`);
      await this.#awaitSweeps();
      const present = new Set(await fs.readdir(this.#artifactsDir));
      const doubtful = digests.filter((digest) => !present.has(digest) || !this.#sound.has(digest));
      await inParallel(doubtful, (digest) => this.#keep(id, digest, artifacts.get(digest)));
      await syncDirectory(this.#artifactsDir);
      await replace(pending, this.#entryFile);
      await syncDirectory(this.#dir);
      this.#sound = new Set(digests);
    } catch (error) {
      await remove(pending).catch(() => {});
      throw error;
    } finally {
      // Also after a failure, which on a full disk has just taken the last of the room.
      await this.#sweep(id).catch(() => {});
    }
  }

  async #keep(id: string, digest: Digest, artifact: Artifact | undefined): Promise<void> {
    if (!digestPattern.test(digest)) throw new Error('the manifest names something other than an artifact');
    const file = path.join(this.#artifactsDir, digest);
    const found = await fs.readFile(file).catch(() => undefined);
    if (found && sha256(found) === digest) return;
    if (!artifact) throw new Error(`the entry lacks artifact ${digest.slice(0, 12)}`);
    await writeSynced(`${file}.${id}`, artifact.bytes);
    await replace(`${file}.${id}`, file);
  }

  async #makeDirectories(): Promise<void> {
    for (const dir of [this.#dir, this.#artifactsDir]) {
      let stats = await fs.lstat(dir).catch(() => undefined);
      if (!stats?.isDirectory()) {
        // A link left here would lead writes and sweeps out of the cache. `unlink` spares a directory.
        if (stats) await fs.unlink(dir).catch(() => {});
        await fs.mkdir(dir, { recursive: true, mode: 0o700 });
        await fs
          .writeFile(path.join(this.#dir, '.gitignore'), '*\n', { mode: 0o600, flag: 'wx' })
          .catch(() => {});
        await syncDirectory(path.dirname(dir));
        stats = await fs.lstat(dir);
      }
      if (!stats.isDirectory()) throw new Error(`${dir} is not a directory`);
      if (process.platform !== 'win32' && (stats.mode & 0o077) !== 0) await fs.chmod(dir, 0o700);
    }
  }

  async #awaitSweeps(): Promise<void> {
    const deadline = performance.now() + sweepMs;
    // Sweeps that start later have seen this write's entry.
    for (const name of await fs.readdir(this.#dir)) {
      if (!name.endsWith('.sweep')) continue;
      const mark = path.join(this.#dir, name);
      while ((await ageOf(mark)) < sweepMs && performance.now() < deadline) await sleep(5);
      await remove(mark);
    }
  }

  /** Deletes what neither the entry nor a write under way needs. What it leaves, the next sweep takes. */
  async #sweep(id: string): Promise<void> {
    const deadline = performance.now() + sweepMs / 2;
    const mark = path.join(this.#dir, `${id}.sweep`);
    await fs.writeFile(mark, '', { mode: 0o600 });
    try {
      const files = await fs.readdir(this.#artifactsDir);
      const writers = new Set<string>();
      const entries: string[] = [];
      for (const name of await fs.readdir(this.#dir)) {
        if (!name.endsWith('.pending')) continue;
        const file = path.join(this.#dir, name);
        if ((await ageOf(file)) > abandonedMs) await remove(file);
        else writers.add(path.parse(name).name);
        entries.push(file);
      }
      const needed = new Set<Digest>();
      // The entry comes last, because a pending one that has gone has become it.
      for (const file of [...entries, this.#entryFile]) {
        const text = await readIfThere(file);
        try {
          if (text) for (const digest of this.#parse(text).artifacts) needed.add(digest);
        } catch (error) {
          // A pending entry that is not whole yet has still to look for this sweep's mark.
          if (file === this.#entryFile) throw error;
        }
      }
      const unneeded = files.filter((name) => !needed.has(name) && !writers.has(path.extname(name).slice(1)));
      await inParallel(unneeded, async (name) => {
        if (performance.now() < deadline) await remove(path.join(this.#artifactsDir, name));
      });
    } finally {
      await remove(mark);
    }
  }

  #damaged(why: string): RootswapError {
    return new RootswapError('store-damaged', 'start', `The cache in ${this.#dir} cannot be used: ${why}.`);
  }

  #explain(error: unknown, action: 'read' | 'written'): RootswapError {
    if (error instanceof RootswapError && error.code.startsWith('store-')) return error;
    const { code, syscall } = error as NodeJS.ErrnoException;
    if (action === 'read' && (!syscall || code === 'EISDIR' || code === 'ENOTDIR')) {
      return this.#damaged(messageOf(error));
    }
    return new RootswapError(
      code === 'ENOSPC' || code === 'EDQUOT' ? 'store-full' : 'store-unavailable',
      action === 'read' ? 'start' : 'store',
      `The cache in ${this.#dir} cannot be ${action}: ${messageOf(error)}.`,
      { cause: error },
    );
  }
}

/** Stops at the first failure, and reports it once the work that had begun has ended. */
async function inParallel<T>(items: readonly T[], work: (item: T) => Promise<void>): Promise<void> {
  const errors: unknown[] = [];
  let next = 0;
  const worker = async (): Promise<void> => {
    while (next < items.length && errors.length === 0) {
      await work(items[next++]!).catch((error: unknown) => errors.push(error));
    }
  };
  await Promise.all(Array.from({ length: parallelFiles }, worker));
  if (errors.length > 0) throw errors[0];
}

function unlessMissing(error: NodeJS.ErrnoException): undefined {
  if (error.code !== 'ENOENT') throw error;
}

function readIfThere(file: string): Promise<Buffer | undefined> {
  return fs.readFile(file).catch(unlessMissing);
}

/** Infinite for a file that is gone. A date in the future counts too, or a clock set back would keep it. */
async function ageOf(file: string): Promise<number> {
  const stats = await fs.lstat(file).catch(unlessMissing);
  return stats ? Math.abs(Date.now() - stats.mtimeMs) : Infinity;
}

function remove(file: string): Promise<void> {
  return fs.rm(file, { force: true, recursive: true });
}

async function writeSynced(file: string, data: string | Uint8Array): Promise<void> {
  const handle = await fs.open(file, 'wx', 0o600);
  try {
    await handle.writeFile(data);
    await handle.datasync();
  } finally {
    await handle.close();
  }
}

async function replace(from: string, to: string): Promise<void> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await fs.rename(from, to);
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      // Windows refuses to replace a file while another process reads it.
      if (attempt === 10 || !['EISDIR', 'EPERM', 'EBUSY'].includes(code ?? '')) throw error;
      await (code === 'EISDIR' ? remove(to) : sleep(10 * attempt));
    }
  }
}

async function syncDirectory(dir: string): Promise<void> {
  // Windows and some file systems cannot sync a directory.
  const handle = await fs.open(dir, 'r').catch(() => undefined);
  await handle?.sync().catch(() => {});
  await handle?.close();
}
