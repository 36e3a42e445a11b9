// directories/ writes each generation's files to disk, and carries over the files that the app writes.
// Later releases must read what it leaves in `rootswap-files`: see test/process/files-format.test.js.
import fs from 'node:fs';
import path from 'node:path';
import { type AppDescription, openApp } from '../../../model/app.js';
import type { Artifact } from '../../../model/artifact.js';
import type { Digest } from '../../../model/digest.js';
import { type Failure, messageOf, RootswapError } from '../../../model/errors.js';
import type { Manifest } from '../../../model/manifest.js';
import { isModuleName } from '../../../model/names.js';
import { Packages } from '../packages/index.js';
import {
  agrees,
  type Conflict,
  describeConflicts,
  reapply,
  savedChanges,
  saveChanges,
  share,
} from './changes.js';
import { collect } from './collect.js';
import { erase, eraseSlowly, isWithin, uniqueName } from './disk.js';
import { writtenInBase } from './fallback.js';
import { Homes } from './homes.js';
import { linkHomes } from './links.js';
import { createdAndPushed, noLongerOffered } from './overlaps.js';
import { type BundleFile, contentDigest, Tree } from './tree.js';
import { oldCopiesWarning, sharedEditsWarning } from './unused.js';
import { Workspace } from './workspace.js';

export interface DirectoriesOptions {
  /** The app's folder on this machine, with its packages, its `.env` and its data. */
  base: string;
  /** Paths that every generation shares with `base`, relative to it. */
  shared?: readonly string[] | undefined;
  /** Install a lockfile that differs from the one in `base`. Default: false, which only warns. */
  install?: boolean | undefined;
  /** Holds generations, installed packages and what the app wrote. Default: `rootswap-files` in `base`. */
  workDir?: string | undefined;
  /** Hears of problems that arise between pushes. Without it they are warnings of the next directory. */
  warn?: ((failure: Failure) => void) | undefined;
}

export interface DirectoryRequest {
  generation: number;
  manifest: Manifest;
  artifact(digest: Digest): Artifact;
  signal?: AbortSignal | undefined;
  timeoutMs?: number | undefined;
}

export interface AppDirectory {
  /** The working directory of the generation's processes. */
  readonly path: string;
  readonly description: AppDescription;
  /** To add to the environment of those processes. */
  readonly env: Readonly<Record<string, string>>;
  readonly warnings: Failure[];
  /** What to say if any of these files, which the app has loaded, is another version of a pushed one. */
  oldCopiesWarning(loaded: readonly string[]): string | undefined;
}

type Files = Map<string, BundleFile>;
interface Live {
  tree: Tree;
  files: Files;
  superseded: Conflict[];
  /** The pushed version of each shared file. */
  shared: Map<string, Digest>;
}
interface Opened {
  workspace: Workspace;
  homes: Homes;
  packages: Packages;
}

/** How soon a generation sees a path that another has created while both run. */
const overlapSyncMs = 500;
/** From this many files on, the next directory is written ahead, so that a push writes only what it changes. */
const writeAheadFiles = 300;

/** The directories of an app's generations, and all that the app writes in them. See docs/app-files.md. */
export class Directories {
  readonly #options: DirectoriesOptions;
  readonly #shared: Set<string>;
  readonly #live = new Map<AppDirectory, Live>();
  readonly #busy = new Set<Promise<unknown>>();
  readonly #closing = new AbortController();
  #opening: Promise<Opened> | undefined;
  #opened!: Opened;
  #ahead: Promise<Tree | undefined> | undefined;
  #timer: NodeJS.Timeout | undefined;
  #warnings: Failure[] = [];
  /** Some directory holds files that could not be saved, and is left for the next supervisor. */
  #unsaved = false;
  /** Set while the app runs in base itself. */
  #inBaseSinceMs: number | undefined;

  constructor(options: DirectoriesOptions) {
    this.#options = { ...options, base: path.resolve(options.base) };
    this.#shared = new Set(options.shared?.map((given) => sharedName(this.#options.base, given)));
  }

  /** Writes a generation's directory whole. Refuses if it would undo what the app has written. */
  create(request: DirectoryRequest, previous: AppDirectory | undefined): Promise<AppDirectory> {
    return this.#track(
      this.#create(request, previous && this.#live.get(previous)).catch((error: unknown) => {
        if (error instanceof RootswapError) throw error;
        const message = `The directory of generation ${request.generation} could not be made: ${messageOf(error)}`;
        throw new RootswapError('engine-failed', 'prepare', message, { cause: error });
      }),
    );
  }

  /** Call before the app starts in base itself, and call the result once it has ended there. */
  followBase(): () => void {
    this.#inBaseSinceMs = Date.now();
    return () => {
      if (this.#live.size > 0) {
        this.#attempt(() => {
          this.#sync();
          this.#warnOfLateChanges();
        });
      }
      this.#inBaseSinceMs = undefined;
      if (this.#live.size < 2) this.#timer = void clearInterval(this.#timer);
    };
  }

  /** Carries over what the app has written since `create`. Never throws, since the push is committed. */
  swap(directory: AppDirectory, previous: AppDirectory | undefined): void {
    const next = this.#live.get(directory);
    if (!next) return;
    const old = previous && this.#live.get(previous)?.tree;
    next.tree.served = true;
    this.#attempt(() => {
      // The bundle now has these files, so a further write by the old process changes a file of the bundle.
      for (const conflict of next.superseded.splice(0)) {
        if (!agrees(conflict, next.files)) continue;
        const { name, file } = conflict;
        const written = next.tree.files.get(name);
        if (old?.links.delete(name) || old?.files.delete(name)) {
          if (written) old.files.set(name, { ...written, mtimeMs: 0 });
          old.saved.delete(name);
        }
        if (file.startsWith(this.#opened.homes.root + path.sep)) erase(file);
      }
      this.#opened.homes.unlink(next.tree.files);
      this.#sync();
      next.tree.record();
    });
    if (old || this.#inBaseSinceMs !== undefined)
      this.#timer ??= setInterval(() => this.#attempt(() => this.#sync()), overlapSyncMs).unref();
    if (next.files.size >= writeAheadFiles)
      this.#ahead ??= this.#track(this.#writeAhead(next.files, next.tree));
    next.files = new Map();
  }

  /** Saves what the app wrote, then removes the directory. Its processes must have ended. */
  async remove(directory: AppDirectory): Promise<void> {
    const tree = this.#live.get(directory)?.tree;
    if (!tree) return;
    this.#live.delete(directory);
    const saved = this.#save(tree);
    if (!this.#closing.signal.aborted) this.#attempt(() => this.#sync());
    if (this.#live.size < 2) this.#timer = void clearInterval(this.#timer);
    if (saved) await this.#track(this.#erase(tree));
  }

  async close(): Promise<void> {
    this.#closing.abort(new RootswapError('closed', 'close', 'The supervisor is closing.'));
    clearInterval(this.#timer);
    await Promise.allSettled(this.#busy);
    await Promise.all([...this.#live.keys()].map((directory) => this.remove(directory)));
    const opened = await this.#opening?.catch(() => undefined);
    await opened?.workspace.close(!this.#unsaved);
  }

  async #create(request: DirectoryRequest, before: Live | undefined): Promise<AppDirectory> {
    const previous = before?.tree;
    const signal = AbortSignal.any([this.#closing.signal, ...(request.signal ? [request.signal] : [])]);
    signal.throwIfAborted();
    const app = openApp(request.manifest, (digest) => request.artifact(digest));
    const { description } = app;
    const all = checkedFiles(app.files);
    const { workspace, homes, packages } = await (this.#opening ??= this.#open());

    const isShared = (name: string): boolean => this.#shared.size > 0 && isWithin(name, this.#shared);
    if (isShared(description.entry)) {
      const message = `--shared covers the entry, ${description.entry}, so no push could change it.`;
      throw new RootswapError('invalid-option', 'prepare', message);
    }
    const files: Files = new Map([...all].filter(([name]) => !isShared(name)));
    const sharedFiles = [...all.values()].filter(({ name }) => isShared(name));
    share(homes, sharedFiles, this.#live.size === 0);

    const ahead = this.#ahead;
    this.#ahead = undefined;
    const at = path.join(workspace.generations, `${request.generation}-${uniqueName()}`);
    const tree = (await ahead) ?? new Tree(at);
    try {
      if (tree.path !== at) fs.renameSync(tree.path, at);
      Object.assign(tree, { path: at, description });
      await tree.write(files, previous, signal);
      const warnings = await packages.provide(tree, all, signal, request.timeoutMs);
      signal.throwIfAborted();
      const superseded = this.#carry(tree, files, previous);
      tree.record();
      warnings.push(...this.#warnings.splice(0));
      const message = before && sharedEditsWarning(homes.base, sharedFiles, before.shared);
      if (message) warnings.push({ code: 'engine-failed', phase: 'prepare', message });
      const roots = [homes.base, packages.installOf(tree) ?? homes.base];
      const directory: AppDirectory = {
        path: at,
        description,
        env: { PWD: at },
        warnings,
        oldCopiesWarning: oldCopiesWarning.bind(undefined, tree, roots),
      };
      const shared = new Map(sharedFiles.map((file) => [file.name, contentDigest(file)]));
      this.#live.set(directory, { tree, files, superseded, shared });
      return directory;
    } catch (error) {
      await this.#erase(tree);
      throw error;
    }
  }

  /** Links into `tree` what the app has written. Returns what its bundle now brings with the same content. */
  #carry(tree: Tree, files: Files, previous: Tree | undefined): Conflict[] {
    const { homes } = this.#opened;
    this.#sync(false);
    if (previous) {
      if (saveChanges(previous, homes, true).length > 0) previous.record();
      homes.add('linked', noLongerOffered(tree, homes, previous));
    }
    if (this.#inBaseSinceMs !== undefined && !previous) {
      const { created, changed } = writtenInBase(homes, tree, this.#inBaseSinceMs);
      const [name] = changed;
      if (name !== undefined) {
        const message = `${name} has changed in ${homes.base} while the app ran there, and the pushed files would undo that. To keep that version, start rootswap again with --shared ${name}. To use the pushed one, start it again as it is.`;
        throw new RootswapError('engine-failed', 'prepare', message, { module: name });
      }
      homes.add('linked', created);
    }
    const overlaps = [...savedChanges(homes), ...createdAndPushed(tree, homes, previous)];
    const conflicts = overlaps.filter((overlap) => !agrees(overlap, files));
    if (conflicts.length > 0) {
      const message = describeConflicts(conflicts);
      if (previous)
        throw new RootswapError('engine-failed', 'prepare', message, { module: conflicts[0]!.name });
      // With nothing running, a refusal would keep the app down. It starts on its own version of the files.
      this.#warn(`${message} Until then the app's version is in use, and pushes are refused.`);
      for (const conflict of conflicts) {
        if (conflict.did !== 'created') reapply(tree, conflict);
        else tree.drop(conflict.name);
      }
    }
    linkHomes(tree, homes);
    return overlaps.filter((overlap) => !conflicts.includes(overlap));
  }

  async #open(): Promise<Opened> {
    const { install = false, workDir } = this.#options;
    try {
      const base = fs.realpathSync(this.#options.base);
      const workspace = await Workspace.open(base, workDir && path.resolve(workDir));
      const homes = new Homes(base, workspace.root, this.#shared, (message) => this.#warn(message));
      this.#opened = { workspace, homes, packages: new Packages(base, workspace, install) };
      if (workspace.temporary) {
        this.#warn(
          `${base} is read-only, so generations and the files that the app creates are kept in ${workspace.root}.`,
        );
      }
      for (const dead of await workspace.adoptDead()) {
        const saved = Tree.recorded(dead).map((tree) => this.#save(tree));
        if (saved.every(Boolean)) await eraseSlowly(dead);
      }
      for (const given of this.#options.shared ?? []) {
        if (given.endsWith('/')) fs.mkdirSync(path.resolve(base, given), { recursive: true });
      }
      return this.#opened;
    } catch (error) {
      this.#opening = undefined;
      throw error;
    }
  }

  /** Without `relink`, only the homes are brought up to date, which is all that a new directory needs. */
  #sync(relink = true): void {
    const trees = [...this.#live.values()].map(({ tree }) => tree);
    const state = (tree: Tree): string => JSON.stringify([tree.dirs.size, ...tree.links]);
    const before = trees.map(state);
    const { homes } = this.#opened;
    if (this.#inBaseSinceMs !== undefined && trees[0]) {
      homes.add('linked', writtenInBase(homes, trees[0], this.#inBaseSinceMs).created);
    }
    for (const tree of trees) collect(tree, homes, true);
    trees.forEach((tree, index) => {
      if (relink) linkHomes(tree, homes);
      if (state(tree) !== before[index]) tree.record();
    });
  }

  /** The app in base may change a pushed file after prepare, when the push can no longer be refused. */
  #warnOfLateChanges(): void {
    const { homes } = this.#opened;
    const served = [...this.#live.values()].find(({ tree }) => tree.served)?.tree;
    for (const name of served ? writtenInBase(homes, served, this.#inBaseSinceMs!).changed : []) {
      this.#warn(
        `The app changed ${name} in ${homes.base} during the first push, and the pushed file is now in use. To use the app's version, start rootswap again with --shared ${name}.`,
      );
    }
  }

  /** False if `tree` still holds something that exists nowhere else. */
  #save(tree: Tree): boolean {
    const { homes } = this.#opened;
    const saved = this.#attempt(() => {
      collect(tree, homes, false);
      const changed = saveChanges(tree, homes, false);
      const conflicts = savedChanges(homes).filter(({ name }) => changed.includes(name));
      if (conflicts.length > 0 && this.#live.size > 0) this.#warn(describeConflicts(conflicts));
      tree.forget();
    });
    this.#unsaved ||= !saved;
    return saved;
  }

  async #writeAhead(files: Files, like: Tree): Promise<Tree | undefined> {
    const tree = new Tree(path.join(this.#opened.workspace.generations, `next-${uniqueName()}`));
    try {
      await new Promise(setImmediate);
      await tree.write(files, like, this.#closing.signal);
      return tree;
    } catch {
      // The next push writes its own directory, and reports the cause if it is still there.
      return void (await this.#erase(tree));
    }
  }

  async #erase(tree: Tree): Promise<void> {
    this.#opened.packages.release(tree);
    await eraseSlowly(tree.path).catch((error) =>
      this.#warn(`${tree.path} could not be removed: ${messageOf(error)}`),
    );
  }

  #attempt(action: () => void): boolean {
    try {
      action();
      return true;
    } catch (error) {
      const where = this.#opened.workspace.run;
      this.#warn(
        `Files that the app wrote could not be carried over, and remain in ${where}: ${messageOf(error)}`,
      );
      return false;
    }
  }

  #warn(message: string): void {
    const failure: Failure = { code: 'engine-failed', phase: 'prepare', message };
    if (this.#options.warn) this.#options.warn(failure);
    else
      this.#warnings = [...this.#warnings.filter((other) => other.message !== message).slice(-19), failure];
  }

  #track<T>(work: Promise<T>): Promise<T> {
    const done = (): boolean => this.#busy.delete(work);
    this.#busy.add(work);
    work.then(done, done);
    return work;
  }
}

function checkedFiles(given: Iterable<BundleFile>): Files {
  const files: Files = new Map();
  for (const file of given) {
    if (!isModuleName(file.name) || /(^|\/)node_modules(\/|$)/i.test(file.name)) {
      const message = `${JSON.stringify(file.name)} cannot name a file of an app: a name is a path inside the folder, and outside node_modules.`;
      throw new RootswapError('invalid-name', 'prepare', message);
    }
    files.set(file.name, file);
  }
  return files;
}

function sharedName(base: string, given: string): string {
  const name = path.relative(base, path.resolve(base, given)).split(path.sep).join('/');
  if (isModuleName(name)) return name;
  throw new RootswapError(
    'invalid-option',
    'start',
    `--shared ${JSON.stringify(given)} must name a path inside ${base}.`,
  );
}
