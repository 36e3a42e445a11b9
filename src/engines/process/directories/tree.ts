import fs from 'node:fs';
import path from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { AppDescription } from '../../../model/app.js';
import { type Digest, sha256 } from '../../../model/digest.js';
import { digestOf, entriesOf, erase, isWithin, parentsOf, readJson, statOf, writeJson } from './disk.js';
import { hasPendingWrites } from './sqlite.js';

export interface BundleFile {
  readonly name: string;
  readonly bytes: Uint8Array;
  readonly executable: boolean;
}

/** A file of the bundle as it was written. Size and time spare reading it to see that it is unchanged. */
export interface Written {
  digest: Digest;
  size: number;
  mtimeMs: number;
  executable: boolean;
}

/** A path that lives outside the generation, at `home`: a hard link to `inode`, or a symbolic link to `target`. */
export interface Link {
  home: string;
  inode?: string;
  target?: string;
}

const recordSuffix = '.record.json';
const filesPerTurn = 200;
const digests = new WeakMap<Uint8Array, Digest>();

export function contentDigest({ bytes }: BundleFile): Digest {
  if (!digests.has(bytes)) digests.set(bytes, sha256(bytes));
  return digests.get(bytes)!;
}

/** What was put in one generation's directory. Whatever differs from this, the app has done. */
export class Tree {
  path: string;
  description!: AppDescription;
  files = new Map<string, Written>();
  /** Real directories, whose entries are accounted for one by one. */
  dirs = new Set(['']);
  links = new Map<string, Link>();
  /** Files of the bundle whose change or deletion by the app has been saved. */
  saved = new Set<string>();
  /** False for a candidate. */
  served = false;

  constructor(at: string) {
    this.path = at;
  }

  /** The trees that a dead supervisor recorded anywhere under `dir`. */
  static recorded(dir: string): Tree[] {
    return entriesOf(dir).flatMap((entry) => {
      const file = path.join(dir, entry.name);
      if (entry.isDirectory() && /^(in$|dead-)/.test(entry.name)) return Tree.recorded(file);
      if (!entry.name.endsWith(recordSuffix)) return [];
      const { description, served, files, dirs, links, saved } = readJson<Tree>(file)!;
      return Object.assign(new Tree(file.slice(0, -recordSuffix.length)), {
        description,
        served,
        files: new Map(files),
        dirs: new Set(dirs),
        links: new Map(links),
        saved: new Set(saved),
      });
    });
  }

  /** Lets the next supervisor save what the app wrote, should this one be killed. */
  record(): void {
    const { description, served, files, dirs, links, saved } = this;
    const lists = { files: [...files], dirs: [...dirs], links: [...links], saved: [...saved] };
    writeJson(this.path + recordSuffix, { description, served, ...lists });
  }

  /** Comes before removing the directory: half of one would look as if the app had deleted files. */
  forget(): void {
    erase(this.path + recordSuffix);
  }

  at(name: string): string {
    return `${this.path}${path.sep}${name}`;
  }

  /**
   * Makes the directory hold exactly `files`, writing only what it lacks. They are copies, never links, so a
   * write reaches no other generation. A file that `previous` has too keeps its time, and so its ETag.
   */
  async write(files: ReadonlyMap<string, BundleFile>, previous?: Tree, signal?: AbortSignal): Promise<void> {
    const dirs = new Set(['']);
    for (const name of files.keys()) for (const parent of parentsOf(name)) dirs.add(parent);
    for (const [name, written] of this.files) {
      if (isSame(written, files.get(name))) continue;
      erase(this.at(name));
      this.files.delete(name);
    }
    for (const dir of this.dirs) if (!dirs.has(dir)) erase(this.at(dir));
    fs.mkdirSync(this.path, { recursive: true });
    for (const dir of dirs) if (!this.dirs.has(dir)) fs.mkdirSync(this.at(dir));
    this.dirs = dirs;

    // In the past by more than a tick of the file system's clock, so that any later write changes the time.
    const now = Date.now() - 20;
    let count = 0;
    for (const [name, file] of files) {
      if (this.files.has(name)) continue;
      const before = previous?.files.get(name);
      const mtimeMs = before && isSame(before, file) ? before.mtimeMs : now;
      // `wx` refuses two names that differ only in case, where the file system takes them for one.
      const fd = fs.openSync(this.at(name), 'wx', file.executable ? 0o777 : 0o666);
      try {
        fs.writeFileSync(fd, file.bytes);
        fs.futimesSync(fd, mtimeMs / 1000, mtimeMs / 1000);
      } finally {
        fs.closeSync(fd);
      }
      const { bytes, executable } = file;
      this.files.set(name, { digest: contentDigest(file), size: bytes.length, mtimeMs, executable });
      if (++count % filesPerTurn === 0) await nextTurn(undefined, { signal });
    }
  }

  /** Takes a file or directory of the bundle out again. */
  drop(name: string): void {
    erase(this.at(name));
    const dropped = new Set([name]);
    for (const names of [this.files, this.dirs]) {
      for (const other of names.keys()) if (isWithin(other, dropped)) names.delete(other);
    }
  }

  /** The files of the bundle that are gone, or whose content differs. */
  changed(): string[] {
    const names: string[] = [];
    for (const [name, { digest, size, mtimeMs }] of this.files) {
      const stat = statOf(this.at(name));
      const untouched = stat?.isFile() && stat.size === size && Math.abs(stat.mtimeMs - mtimeMs) < 1;
      const logged = size % 512 === 0 && !this.files.has(`${name}-wal`) && hasPendingWrites(this.at(name));
      if (logged || (!untouched && digestOf(this.at(name)) !== digest)) names.push(name);
    }
    return names;
  }
}

function isSame(written: Written, file: BundleFile | undefined): boolean {
  return (
    file !== undefined && written.digest === contentDigest(file) && written.executable === file.executable
  );
}
