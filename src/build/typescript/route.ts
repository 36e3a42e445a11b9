// typescript/ compiles with the project's own TypeScript where the fast compilers would differ from it.
// Chooses, for each TypeScript file of a folder, between the project's own compiler and the fast ones.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { sha256 } from '../../model/digest.js';
import type { Failure } from '../../model/errors.js';
import { listOf } from '../../model/list.js';
import { compareNames } from '../../model/names.js';
import { decodeLossy } from '../../model/text.js';
import type { Project } from '../project.js';
import { resolveRequest } from '../resolve.js';
import type { FolderFile, Listing } from '../scan.js';
import { declarationFile, typeScriptFile } from '../selection.js';
import { lineIndex, syntaxFailure } from '../transform/positions.js';
import type { TransformInput } from '../transform/types.js';
import { type Compiler, compilerFor } from './compiler.js';
import type { Installed } from './installed.js';
import { needsOf } from './needs.js';

export interface Route {
  /** A change to another file can change its output. */
  readonly typed?: boolean | undefined;
  /** What may differ from tsc's result, since the project `lacks` what it takes to ask. */
  readonly doubts?: readonly string[] | undefined;
  readonly lacks?: keyof typeof remedies | undefined;
  /** A digest of all that chose this route. Absent where other files had a say. */
  readonly basis?: string | undefined;
  /** A digest of tsc's options, if tsc wrote the code. */
  readonly emittedWith?: string | undefined;
}

/** `require` has no way to ask for text or bytes. */
const dataAttribute = /\bwith\s*:?\s*\{\s*type\s*:\s*['"](?:text|bytes)['"]/;
const sliceMs = 20;
/** With no tsconfig, nothing asks for CommonJS or for an older target. */
const asNodeRunsIt = { module: 'esnext', target: 'esnext' };
const remedies = {
  tsconfig: ['no tsconfig.json', 'Add one, and install TypeScript.'],
  typescript: ['no TypeScript 5 or 6 installed', 'Install it with "npm install -D typescript@6".'],
};

/** Serves one pass over a folder. */
export class Router {
  /** The project's own files whose types went into some output. */
  readonly seen = new Set<string>();
  readonly #listing: Listing;
  readonly #project: Project;
  readonly #installed = new Map<string, Installed | undefined>();
  readonly #compilers = new Map<string, Compiler>();
  #sliceEnd = performance.now() + sliceMs;

  constructor(listing: Listing, project: Project) {
    this.#listing = listing;
    this.#project = project;
  }

  /** What the compilers read, beside packages. */
  ownFiles(): string[] {
    return [...this.#compilers.values()].flatMap((compiler) => compiler.ownFiles());
  }

  /** The first of a file's `earlier` routes for which `route` would give the same again, output included. */
  repeated<T extends Route>(
    from: FolderFile,
    input: TransformInput,
    stays: boolean,
    earlier: readonly T[],
  ): T | undefined {
    if (!earlier.some(({ basis }) => basis !== undefined)) return undefined;
    const config = this.#project.tsconfigOf(from.file);
    const basis = this.#basisOf(from, input, stays, config);
    return earlier.find(
      (old) =>
        old.basis === basis &&
        (!old.emittedWith || old.emittedWith === this.#compilerAt(config!).optionsDigest()),
    );
  }

  /** Gives `input` with tsc's output, if it needs that. With `stays`, it remains an ES module. */
  async route(from: FolderFile, input: TransformInput, stays: boolean): Promise<[TransformInput, Route]> {
    const { name, compilerOptions } = input;
    if (!compilerOptions || !typeScriptFile.test(name) || declarationFile.test(name)) return [input, {}];
    const config = this.#project.tsconfigOf(from.file);
    const [routed, route] = await this.#choose(from, input, stays, config);
    if (route.typed) return [routed, route];
    const emittedWith = routed.emitted && this.#compilerAt(config!).optionsDigest();
    return [routed, { ...route, basis: this.#basisOf(from, input, stays, config), emittedWith }];
  }

  #basisOf({ file }: FolderFile, input: TransformInput, stays: boolean, config: string | undefined): string {
    const { source, loadAs, compilerOptions } = input;
    const installed = config && this.#installedAt(config);
    return sha256(JSON.stringify([file, sha256(source), loadAs, compilerOptions, stays, config, installed]));
  }

  #installedAt(config: string): Installed | undefined {
    if (!this.#installed.has(config))
      this.#installed.set(config, this.#listing.volume.findTypeScript(config));
    return this.#installed.get(config);
  }

  /** Only for a project that has TypeScript installed. */
  #compilerAt(config: string): Compiler {
    if (!this.#compilers.has(config))
      this.#compilers.set(config, compilerFor(this.#installedAt(config)!, config, this.#listing.volume));
    return this.#compilers.get(config)!;
  }

  async #choose(
    from: FolderFile,
    input: TransformInput,
    stays: boolean,
    config: string | undefined,
  ): Promise<[TransformInput, Route]> {
    const { file } = from;
    const { name, loadAs, compilerOptions = {} } = input;
    const text = decodeLossy(input.source);
    let looked = false;
    const read = (specifier: string): string | undefined => {
      looked = true;
      const to = resolveRequest(this.#listing, from, { specifier, kind: 'import' }, this.#project);
      return to.kind === 'module' ? this.#listing.volume.read(to.file).toString() : undefined;
    };
    if (config === undefined) {
      const { doubts } = await needsOf(text, 'esm', asNodeRunsIt, read, undefined);
      return [input, { typed: looked, doubts, lacks: 'tsconfig' }];
    }
    const installed = this.#installedAt(config);
    const needs = await needsOf(text, loadAs, compilerOptions, read, installed?.major);
    if (!installed) return [input, { typed: looked, doubts: needs.doubts, lacks: 'typescript' }];
    const { typed, lowered } = needs;
    // The transform has the clearer message for such a file.
    const unmarkedUtf16 = text.slice(0, 2).includes('\0');
    if (!(needs.commonjs || typed || lowered) || unmarkedUtf16) return [input, { typed: looked }];

    // The compiler runs on this thread, which may also be serving sockets.
    if (performance.now() > this.#sliceEnd) {
      await nextTurn();
      this.#sliceEnd = performance.now() + sliceMs;
    }
    const compiler = this.#compilerAt(config);
    const commonjs =
      needs.commonjs &&
      (loadAs === 'commonjs' || !(stays || dataAttribute.test(text) || compiler.needsModule(file, text)));
    if (!(commonjs || typed || lowered)) return [input, { typed: looked }];
    const format = commonjs ? 'commonjs' : loadAs === 'esm' ? 'native' : 'esm';
    const output = compiler.emit({ file, text, format, typed });
    for (const other of compiler.seenBy(file)) this.seen.add(other);
    if ('why' in output) throw syntaxFailure(name, text, lineIndex(text)(output.offset), output.why);
    return [{ ...input, emitted: { ...output, commonjs } }, { typed: typed || looked || name.endsWith('x') }];
  }
}

/** One warning for all the modules that were built without the compiler that they need. */
export function warningsAbout(modules: Iterable<Route & { name: string }>): Failure[] {
  const doubtful = [...modules].filter(({ doubts }) => doubts?.length);
  if (doubtful.length === 0) return [];
  const names = doubtful.map(({ name }) => name).sort(compareNames);
  const doubts = [...new Set(doubtful.flatMap(({ doubts }) => doubts!))].sort();
  const [lack, remedy] =
    remedies[doubtful.some(({ lacks }) => lacks === 'tsconfig') ? 'tsconfig' : 'typescript'];
  const message =
    `The project has ${lack}, so ${listOf(names)} may behave ` +
    `differently from tsc's output in: ${doubts.join('; ')}. ${remedy}`;
  return [{ code: 'build-failed', phase: 'build', message, module: names[0] }];
}
