import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { RootswapError } from '../../model/errors.js';
import { compareNames } from '../../model/names.js';
import type { Inputs } from '../inputs.js';
import { inside } from '../scan.js';
import { findTypeScript, type Installed } from '../typescript/installed.js';
import { type Entry, type Flavour, flavours, type Resolved, type Stats, type Volume } from '../volume.js';
import { Resolver } from './resolver.js';
import { type Tsconfig, Tsconfigs } from './tsconfigs.js';

/** Only a name: no path below it is ever given to the system. */
const top = path.resolve('/rootswap-memory');

/** Files in memory have no project around them, so the program's own TypeScript compiles them. */
export function ownTypeScript(): Installed | undefined {
  return findTypeScript(fileURLToPath(import.meta.url)) ?? findTypeScript(path.resolve('tsconfig.json'));
}

/** A file has bytes, and a directory the names of what it holds. */
type Node = Buffer | Set<string>;

const kindOf = (node: Node | undefined) => ({
  isFile: () => node instanceof Uint8Array,
  isDirectory: () => node instanceof Set,
});

/** The files of one build. It never changes. */
export class MemoryVolume implements Volume {
  readonly inMemory = true;
  readonly #inputs: Inputs;
  readonly #root: string;
  readonly #nodes = new Map<string, Node>();
  readonly #tsconfigs = new Tsconfigs(this);

  constructor(inputs: Inputs) {
    this.#inputs = inputs;
    this.#root = path.join(top, inputs.place);
    this.#add(this.#root, new Set());
    for (const [name, bytes] of inputs.files) this.#add(path.join(this.#root, name), bytes);
  }

  realFolder(): string {
    return this.#root;
  }

  stat(file: string): Stats | undefined {
    const node = this.#nodes.get(path.resolve(file));
    return node && { ...kindOf(node), size: node instanceof Set ? 0 : node.length, mode: 0o644, ino: NaN };
  }

  read(file: string): Buffer {
    const node = this.#nodes.get(path.resolve(file));
    if (node instanceof Uint8Array) return node;
    throw new Error('there is no such file');
  }

  entries(directory: string): Entry[] {
    const node = this.#nodes.get(path.resolve(directory));
    return (node instanceof Set ? [...node].sort(compareNames) : []).map((name) => ({
      name,
      ...kindOf(this.#nodes.get(path.resolve(directory, name))),
      isSymbolicLink: () => false,
    }));
  }

  refresh(): void {}

  resolve(flavour: Flavour, from: string, specifier: string, condition: string): Resolved {
    let tsconfig: Tsconfig | undefined;
    try {
      if (flavour !== 'node') tsconfig = this.findTsconfig(from);
    } catch {
      // `Project` reports a broken tsconfig, with its place.
    }
    return new Resolver(this, flavours[flavour]).resolve(from, specifier, condition, tsconfig);
  }

  findTsconfig(file: string): Tsconfig | undefined {
    return this.#tsconfigs.find(file);
  }

  findTypeScript(): Installed | undefined {
    return this.#inputs.typescript ? ownTypeScript() : undefined;
  }

  leavesToTarget(place: string): boolean {
    return this.#inputs.onTargets.includes(place);
  }

  #add(file: string, node: Node): void {
    const known = this.#nodes.get(file);
    if (known instanceof Set && node instanceof Set) return;
    if (known) {
      const message = `${inside(this.#root, file)} cannot be both a file and a directory.`;
      throw new RootswapError('invalid-name', 'build', message);
    }
    this.#nodes.set(file, node);
    const parent = path.dirname(file);
    if (parent === file) return;
    this.#add(parent, new Set());
    (this.#nodes.get(parent) as Set<string>).add(path.basename(file));
  }
}
