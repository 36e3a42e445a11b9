// Keeps each folder's compiled modules in one file, for the next process. Sources are still read and imports
// still resolved: a stored module stands in only for the compilers, and only for the very same input.
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { sha256 } from '../model/digest.js';
import type { Reusable } from './pass-types.js';

type Modules = ReadonlyMap<string, Reusable>;
type Row = Omit<Reusable, 'artifact'> & { length: number };

const maxBytes = 256 * 1024 * 1024;
const maxFiles = 32;
/** So few modules compile about as fast as they are read back. */
const minModules = 20;
/** The file is written whole, which costs about as much as compiling this share of its modules again. */
const rewriteShare = 0.01;
/** The directory may be the user's choice, so nothing else in it is ever removed. */
const ownName = /^[0-9a-f]{64}\.build(\.[0-9a-f-]{36})?$/;
/** A file is the SHA-256 of all the rest in hex, a line of JSON with the rows, and then the artifacts. */
const checksumBytes = 64;
/** A file of each that changes with its version. */
const compilers = [
  '@jridgewell/sourcemap-codec/package.json',
  '@swc/wasm-typescript/package.json',
  'esbuild/package.json',
];

/** All that decides an artifact besides its input. Our own code counts by content: a checkout keeps its version. */
function toolsDigest(): string {
  const require = createRequire(import.meta.url);
  const code = ['.', '../model'].flatMap((folder) => {
    const directory = fileURLToPath(new URL(folder, import.meta.url));
    const names = fs.readdirSync(directory, { recursive: true, encoding: 'utf8' });
    return names.filter((name) => /(?<!\.d)\.[jt]s$/.test(name)).map((name) => path.join(directory, name));
  });
  // The build points these two at the package's own copies.
  const copied = [import.meta.resolve('meriyah'), import.meta.resolve('oxc-transform')];
  const files = [
    ...code.sort(),
    ...compilers.map((name) => require.resolve(name)),
    ...copied.map((url) => new URL(url)),
  ];
  return sha256(JSON.stringify([process.versions, files.map((file) => sha256(fs.readFileSync(file)))]));
}

/** What is read here gets pushed as code, so no other user may have been able to write it. */
function readPrivate(file: string): Buffer | undefined {
  const descriptor = fs.openSync(file, 'r');
  try {
    const { uid, mode, size } = fs.fstatSync(descriptor);
    const shared = process.getuid !== undefined && (uid !== process.getuid() || (mode & 0o022) !== 0);
    return shared || size > maxBytes ? undefined : fs.readFileSync(descriptor);
  } finally {
    fs.closeSync(descriptor);
  }
}

function decode(file: Buffer): Modules | undefined {
  if (file.toString('latin1', 0, checksumBytes) !== sha256(file.subarray(checksumBytes))) return undefined;
  let offset = file.indexOf('\n') + 1;
  const rows = JSON.parse(file.toString('utf8', checksumBytes, offset)) as Row[];
  return new Map(
    rows.map((row) => {
      const artifact = Object.freeze({
        digest: row.entry.artifact,
        bytes: file.subarray(offset, (offset += row.length)),
      });
      return [row.entry.name, Object.assign(row, { artifact })];
    }),
  );
}

function encode(modules: readonly Reusable[]): Buffer {
  const rows = modules.map((module): Row => {
    const { key, async, requests, resolutions, entry, artifact, doubts, lacks, basis, emittedWith } = module;
    return {
      key,
      async,
      requests,
      resolutions,
      entry,
      length: artifact.bytes.length,
      doubts,
      lacks,
      basis,
      emittedWith,
    };
  });
  const head = Buffer.from(`${' '.repeat(checksumBytes)}${JSON.stringify(rows)}\n`);
  const file = Buffer.concat([head, ...modules.map(({ artifact }) => artifact.bytes)]);
  file.write(sha256(file.subarray(checksumBytes)));
  return file;
}

/** No method throws: a cache that is missing, damaged, full or read-only only makes a build slower. */
export class DiskCache {
  readonly #directory: string;
  #tools: string | undefined;

  constructor(directory: string) {
    this.#directory = path.resolve(directory);
  }

  load(dir: string): Modules | undefined {
    try {
      const bytes = readPrivate(this.#fileOf(dir));
      return bytes && decode(bytes);
    } catch {
      return undefined;
    }
  }

  /** `loaded` is what `load` gave for this folder. */
  save(dir: string, modules: Modules, loaded: Modules | undefined): void {
    if (modules.size < minModules) return;
    const all = [...modules.values()];
    const missed = all.filter(({ entry, basis, emittedWith }) => {
      const old = loaded?.get(entry.name);
      return old?.entry !== entry || old.basis !== basis || old.emittedWith !== emittedWith;
    }).length;
    try {
      if (missed > all.length * rewriteShare) this.#write(this.#fileOf(dir), all);
      else fs.utimesSync(this.#fileOf(dir), new Date(), new Date());
    } catch {
      // The next build compiles again.
    }
  }

  #fileOf(dir: string): string {
    return path.join(this.#directory, `${sha256(`${(this.#tools ??= toolsDigest())} ${dir}`)}.build`);
  }

  #write(file: string, modules: readonly Reusable[]): void {
    const bytes = encode(modules);
    if (bytes.length > maxBytes) return;
    fs.mkdirSync(this.#directory, { recursive: true, mode: 0o700 });
    this.#makeRoom(file, bytes.length);
    // Not synced: the checksum shows a file that a crash has torn.
    const draft = `${file}.${randomUUID()}`;
    try {
      fs.writeFileSync(draft, bytes, { mode: 0o600, flag: 'wx' });
      fs.renameSync(draft, file);
    } finally {
      fs.rmSync(draft, { force: true });
    }
  }

  /** Removes the least recently used files, and with them the drafts of processes that were killed. */
  #makeRoom(replaced: string, bytes: number): void {
    const others = fs.readdirSync(this.#directory).flatMap((name) => {
      const file = path.join(this.#directory, name);
      const stats = ownName.test(name) && file !== replaced && fs.statSync(file, { throwIfNoEntry: false });
      return stats ? { file, size: stats.size, usedAt: stats.mtimeMs } : [];
    });
    let total = bytes;
    for (const [at, { file, size }] of others.sort((a, b) => b.usedAt - a.usedAt).entries())
      if ((total += size) > maxBytes || at + 1 >= maxFiles) fs.rmSync(file, { force: true });
  }
}
